"""The default model on what real footage does, in generated scenes whose truth is known."""

import warnings

import cv2
import numpy as np
import pytest
from scenes import make_crowd, make_rocky_slope
from scipy import ndimage

from tmgbook import GLOMO, datasets, metrics
from tmgbook.scene.features import FrameSequence

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
STILL = datasets.make_crossing(scale=0.6, count=36, random_state=80)
PAN = datasets.make_crossing(scale=0.6, count=36, pan=1, random_state=81)


def assert_segmentation(frames, labels, iou, **settings):
    video = GLOMO(**settings).fit(frames)
    overlaps = metrics.match_layers(labels, video.labels_)[1]
    assert len(video.layers_) == len(overlaps) and overlaps.min() >= iou
    return video


def make_texture(shape, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)
    return 0.5 + 0.12 * noise / noise.std()


@pytest.mark.parametrize("kind", [{}, {"n_objects": 2}, {"shadows": True}], ids=str)
def test_walkers_under_a_handheld_camera_are_one_layer_each(kind):
    scene = datasets.make_handheld(random_state=82, **kind)
    video = assert_segmentation(scene.frames, scene.labels, 0.85)
    sizes = np.linalg.det(video.layers_[0].stretches) ** 0.5
    assert 1.2 < sizes[-1] / sizes[0] < 1.6


def test_one_view_keeps_a_walkers_limbs_in_the_labels():
    scene = datasets.make_walker(random_state=75)
    assert_segmentation(scene.frames, scene.labels, 0.87)


def test_without_rotation_a_body_is_one_layer():
    scene = datasets.make_body(count=40, random_state=83)
    assert_segmentation(scene.frames, np.sign(scene.labels), 0.85)


def test_a_dozen_small_animals_that_turn_each_get_a_layer():
    scene = datasets.make_swarm(random_state=84)
    assert_segmentation(scene.frames, scene.labels, 0.8)


def test_traffic_that_enters_and_leaves_is_counted():
    frames, labels = (
        np.tile(make_texture((60, 90), 0), (70, 1, 1)),
        np.zeros((70, 60, 130), np.uint8),
    )
    frames = np.pad(frames, ((0, 0), (0, 0), (20, 20)))
    for car in range(10):
        texture, top = make_texture((10, 16), car + 1) + (-1) ** car * 0.3, 4 + 14 * (car % 4)
        for step in range(min(22, 70 - 5 * car)):
            region = 5 * car + step, slice(top, top + 10), slice(5 * step, 5 * step + 16)
            frames[region], labels[region] = texture, car + 1
    assert_segmentation(frames[..., 20:-20], labels[..., 20:-20], 0.8)


@pytest.mark.parametrize("same", [True, False], ids=["it returns", "another comes"])
def test_an_object_that_leaves_and_returns_keeps_its_layer(same):
    frames = np.tile(make_texture((40, 140), 0) - 0.25, (80, 1, 1))
    labels = np.zeros(frames.shape, int)
    for first, label in (0, 1), (50, 1 if same else 2):
        for step in range(30):
            region = first + step, slice(10, 30), slice(4 * step, 4 * step + 20)
            frames[region], labels[region] = 2 * make_texture((20, 20), label) - 0.3, label
    frames += np.random.default_rng(0).normal(0, 0.01, frames.shape)
    assert_segmentation(frames[..., 20:-20], labels[..., 20:-20], 0.9)


def test_each_person_in_a_crowd_keeps_one_layer():
    scene = make_crowd(random_state=90)
    assert_segmentation(scene.frames, scene.labels, 0.75)


def test_a_lamp_post_in_front_of_a_crowd_costs_at_most_one_layer():
    scene = make_crowd(pole=True, random_state=91)
    model = GLOMO().fit(scene.frames)
    overlaps = metrics.match_layers(scene.labels, model.labels_)[1]
    # A person who is hidden by the post and by others may go on as a new layer.
    assert len(model.layers_) in (6, 7) and overlaps.min() > 0.5 and np.median(overlaps) > 0.8


def test_a_small_object_beside_a_large_one_counts():
    scene = datasets.make_crossing(n_objects=1, count=30, random_state=85)
    frames, labels, texture = (
        scene.frames.copy(),
        scene.labels.copy(),
        make_texture((8, 8), 0) + 0.2,
    )
    for time in range(30):
        region = time, slice(1, 9), slice(200 - 5 * time, 208 - 5 * time)
        frames[region], labels[region] = texture, 2
    assert_segmentation(frames, labels, 0.9)


def test_an_object_that_is_too_small_for_the_working_size_is_sought_at_a_larger_one():
    frames = np.tile(np.uint8(255 * make_texture((360, 640), 0).clip(0, 1)), (24, 1, 1))
    labels = np.zeros_like(frames)
    for time in range(24):
        region = time, slice(200, 206), slice(100 + 8 * time, 107 + 8 * time)
        frames[region], labels[region] = 255, 1
    assert_segmentation(frames, labels, 0.8)


def test_a_slow_object_is_found_beside_a_fast_one():
    scene = datasets.make_crossing(pan=1.5, scale=0.6, colour=True, random_state=8)
    assert_segmentation(scene.frames, scene.labels, 0.95)


@pytest.mark.parametrize("seed", [10, 11, 12])
def test_rocks_that_slide_past_by_parallax_are_background(seed):
    frames, labels = make_rocky_slope(random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A background explains only")
        predicted = GLOMO().fit(frames).labels_
    assert metrics.match_layers(labels, predicted)[1].min() > 0.85
    assert np.sum(predicted > 0) < 1.3 * labels.sum()


def test_colours_that_are_far_apart_have_different_bins():
    colours = np.float32([[[[242, 0, 0], [0, 0, 235], [0, 255, 0], [255, 0, 255]]]]) / 255
    sequence = FrameSequence.from_frames(colours, np.ones((1, 4), np.float32))
    assert sequence.bin_count == 4


def test_n_objects_leaves_the_other_objects_pixels_unlabelled():
    predicted = GLOMO(1).fit(STILL.frames).labels_
    assert max(metrics.match_layers(STILL.labels, predicted)[1]) > 0.97


def test_a_zoom_is_the_cameras():
    def apply_zoom(images, method):
        height, width = images.shape[1:]
        matrices = (cv2.getRotationMatrix2D((width / 2, height / 2), 0, f) for f in factors)
        pairs = zip(images, matrices, strict=True)
        return np.array([cv2.warpAffine(x, m, (width, height), flags=method) for x, m in pairs])

    factors = np.linspace(1, 1.25, 36)
    frames, labels = (
        apply_zoom(STILL.frames, cv2.INTER_CUBIC),
        apply_zoom(STILL.labels, cv2.INTER_NEAREST),
    )
    sizes = np.linalg.det(assert_segmentation(frames, labels, 0.9).camera_matrices_) ** 0.5
    np.testing.assert_allclose(sizes / sizes[0], factors, atol=0.01)


@pytest.mark.parametrize(("wall", "noise"), [(0.9, 0.01), (0, 0)])
def test_a_figure_before_a_blank_wall_is_no_moving_camera(wall, noise):
    scene = datasets.make_crossing(n_objects=1, scale=0.7, count=30, random_state=86)
    frames = np.where(scene.labels, 0.15 + 0.35 * scene.frames, wall)
    frames = frames + np.random.default_rng(0).normal(0, noise, frames.shape)
    assert not assert_segmentation(frames, scene.labels, 0.93).camera_poses_.any()


@pytest.mark.parametrize("bars", [((25, 25), (0, 0)), ((0, 0), (40, 40)), ((0, 0), (90, 90))])
def test_black_bars_round_a_pan_are_no_layer_and_are_drawn(bars):
    frames, labels = (np.pad(x, ((0, 0), *bars)) for x in (PAN.frames, PAN.labels))
    reconstruction = assert_segmentation(frames, labels, 0.95).reconstruct()
    assert np.abs(reconstruction - frames).mean() < 0.02


def test_a_caption_over_a_pan_is_no_layer():
    frames, letters = PAN.frames.copy(), np.zeros(PAN.frames.shape[1:], np.uint8)
    cv2.putText(letters, "CAMERA 1", (4, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, 255)
    frames[:, letters > 100] = 1
    assert_segmentation(frames, PAN.labels, 0.9)


def test_a_hot_pixel_in_dim_frames_changes_nothing():
    frames = np.uint16(100 + 400 * STILL.frames)
    frames[:, 5, 7] = 65535
    assert_segmentation(frames, STILL.labels, 0.97)


def test_repeated_frames_share_their_results():
    times = np.arange(90) * 2 // 5
    video = assert_segmentation(PAN.frames[times], PAN.labels[times], 0.97)
    np.testing.assert_array_equal(video.layers_[0].poses[0], video.layers_[0].poses[2])


def test_a_change_of_light_is_no_object():
    gains = np.where(np.arange(36) < 20, 1, 0.6)
    video = assert_segmentation(STILL.frames * gains[:, None, None], STILL.labels, 0.97)
    np.testing.assert_allclose(video.exposures_, gains, atol=0.05)


def test_a_clip_with_no_background_is_reported_as_poorly_explained():
    boiling = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(16, 60, 80)), (0, 3, 3))
    with pytest.warns(UserWarning) as caught:
        GLOMO().fit(boiling)
    assert any("explains only" in str(warning.message) for warning in caught)


def test_six_real_frames_in_no_order_give_both_people():
    boxes = datasets.load_boxes("crossing")
    times = [*boxes, 8][::-1]
    video = GLOMO(search="exhaustive").fit(datasets.load_clip("crossing", colour=True)[times])
    owners = {
        tuple(np.bincount(labels[a:c, b:d].ravel())[1:].argmax() for a, b, c, d in boxes[time])
        for time, labels in zip(times[1:], video.labels_[1:], strict=True)
    }
    assert len(video.layers_) == 2 and owners in ({(0, 1)}, {(1, 0)})


def test_a_tilt_is_a_pan_on_its_side():
    video = assert_segmentation(PAN.frames.mT, PAN.labels.mT, 0.97)
    assert (video.camera_poses_[:, ::-1] + PAN.camera_poses).std(axis=0).max() < 0.1


def test_grey_frames_saved_in_colour_give_the_same_layers():
    grey, colour = (GLOMO().fit(x) for x in (STILL.frames, np.stack([STILL.frames] * 3, axis=-1)))
    assert np.mean(grey.labels_ == colour.labels_) > 0.999


@pytest.mark.parametrize("shape", [(2, 8, 8), (4, 8, 500), (4, 700, 9, 3), (3, 33, 17, 3)], ids=str)
def test_frames_of_any_allowed_shape_can_be_fitted_and_drawn(shape):
    frames = np.random.default_rng(0).random(shape)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # noise fits badly
        reconstruction = GLOMO().fit(frames).reconstruct()
    assert reconstruction.shape == shape and np.isfinite(reconstruction).all()
