"""The steps of the foreground stage: the camera, the flow evidence and the background model."""

import itertools
from dataclasses import replace

import numpy as np
from scene.synthetic import FRAME_COUNT, SHAPE, fit_static_background, make_sequence, make_texture

from tmgbook.imaging.filters import unpremultiply_alpha
from tmgbook.imaging.warp import get_pixel_grid
from tmgbook.scene.features import Flow, compute_flow
from tmgbook.scene.foreground.background import compute_running_averages
from tmgbook.scene.foreground.camera import Camera, estimate_global_motion, integrate_motion
from tmgbook.scene.foreground.motion import compute_motion_odds
from tmgbook.scene.foreground.panorama import align_camera


def make_panning_camera(frames, speed):
    """A camera whose flow moves the background left by `speed` pixels a frame."""
    coefficients = {
        (time, time + direction): np.float32([[-speed * direction, 0], *[[0, 0]] * 5])
        for time, direction in itertools.product(range(len(frames)), (1, -1))
    }
    return replace(Camera.create(frames.shape, len(frames), True), coefficients=coefficients)


def render_pan(panorama, width, count):
    """`count` crops of `panorama`, each `width` wide and 2 pixels right of the previous one."""
    return np.array([panorama[:, 2 * time : 2 * time + width] for time in range(count)])


def test_global_motion_ignores_an_object_and_integrates_to_poses():
    x, y = np.moveaxis(get_pixel_grid(SHAPE), 2, 0) - np.array([31.5, 19.5])[:, None, None]
    expected = np.float32(np.dstack([2 + 0.01 * x, 0.01 * y]))  # a pan and a zoom out
    observed = expected.copy()
    observed[10:30, 20:45] = (-4, 3)
    pairs = [(time, time - 1) for time in range(1, 4)]
    flow = Flow(dict.fromkeys(pairs, observed), dict.fromkeys(pairs, np.ones(SHAPE)), [])
    weights = np.ones((4, *SHAPE), np.float32)
    camera = estimate_global_motion(Camera.create(SHAPE, 4, True), flow, weights)
    np.testing.assert_allclose(camera.predict_flow((2, 1), SHAPE), expected, atol=0.02)
    expected_pose = 0, 2 * (1 + 1.01 + 1.01**2), 0, 3 * np.log(1.01)
    np.testing.assert_allclose(integrate_motion(camera).poses[3, :4], expected_pose, atol=0.02)


def test_alignment_to_the_panorama_corrects_poses_and_gains():
    gains = np.linspace(0.8, 1.2, FRAME_COUNT)
    images = render_pan(make_texture((40, 90), sigma=2), 64, FRAME_COUNT)
    frames = make_sequence(gains[:, None, None] * images)
    camera = integrate_motion(make_panning_camera(frames, 2))
    camera.poses[5, :2] += (0.7, -0.8)
    for _ in range(6):
        camera = align_camera(frames, camera, np.ones((FRAME_COUNT, *SHAPE), np.float32))
    assert np.ptp(camera.poses[:, 0]) < 0.15
    assert np.ptp(camera.poses[:, 1] - 2 * np.arange(FRAME_COUNT)) < 0.15
    np.testing.assert_allclose(camera.gains, gains, atol=0.03)


def test_residual_flow_is_evidence_for_foreground():
    images = render_pan(make_texture((80, 160)), 128, 6)
    for time, image in enumerate(images):
        image[24:54, 40 + 2 * time : 70 + 2 * time] = make_texture((30, 30), seed=1)
    frames = make_sequence(images)
    small = frames.resize(SHAPE)
    flow, camera = compute_flow(frames, small, large_shifts=False), make_panning_camera(small, 1)
    prior = np.full((6, *SHAPE), 0.1, np.float32)
    odds, _ = compute_motion_odds(flow, camera, prior, drift=0, is_initial=True)
    assert np.median(odds[3, 15:24, 26:35]) > 1
    assert np.median(odds[3, :, 46:]) < -1


def test_running_average_fills_in_the_occluded_background():
    images = render_pan(make_texture((40, 90)), 64, FRAME_COUNT)
    occluded, weights = images.copy(), np.ones_like(images)
    occluded[4:8, 10:30, 20:40] = weights[4:8, 10:30, 20:40] = 0
    frames = make_sequence(occluded)
    averages = compute_running_averages(frames, make_panning_camera(frames, 2), weights)
    predicted, confidence = unpremultiply_alpha(averages[5])
    assert confidence[10:30, 20:40].min() > 0.9
    np.testing.assert_allclose(predicted[10:30, 20:40, 0], images[5, 10:30, 20:40], atol=0.01)


def test_drift_is_estimated_from_the_clip():
    blend = np.linspace(0, 1, 30)[:, None, None]
    first, last = make_texture(SHAPE), make_texture(SHAPE, seed=1)
    assert fit_static_background(first + 0 * blend).drift == 0
    assert fit_static_background(first + blend * (last - first)).drift > 0.5


def test_shadow_has_higher_background_density_than_an_equally_dark_object():
    images = np.tile(make_texture(SHAPE), (FRAME_COUNT, 1, 1))
    images[5, 5:35, 5:30] *= 0.7
    images[5, 5:35, 35:60] = 0.7 * make_texture((30, 25), seed=1)
    foreground = np.zeros_like(images)
    foreground[5] = 0.9
    log_density = np.log(fit_static_background(images, foreground).density[5, 10:30])
    assert log_density[:, 10:25].mean() > log_density[:, 40:55].mean() + 1
