import numpy as np
import pytest
from scipy import ndimage

from tmgbook.datasets import make_handheld, make_swarm


@pytest.mark.parametrize("make_scene", [make_handheld, make_swarm])
def test_shapes_seeds_colour_and_scale(make_scene):
    scene = make_scene(count=2)
    assert scene.frames.shape == (2, 120, 200, 3) and scene.frames.dtype == np.float32
    np.testing.assert_array_equal(scene.frames, make_scene(count=2).frames)
    assert np.abs(scene.frames - make_scene(count=2, random_state=1).frames).mean() > 0.05
    scaled = make_scene(count=2, colour=False, scale=2)
    assert scaled.frames.shape == scaled.labels.shape == (2, 240, 400)
    assert np.count_nonzero(scaled.labels) == pytest.approx(
        4 * np.count_nonzero(scene.labels), 0.05
    )


def test_frames_match_the_true_camera_matrices():
    scene = make_handheld(count=12, colour=False, noise=0)
    gains = []
    for t, matrix in enumerate(scene.camera_matrices):
        background_mask = ~ndimage.binary_dilation(scene.labels[t], iterations=3)
        points = np.argwhere(background_mask) @ matrix.T + scene.camera_poses[t]
        expected = ndimage.map_coordinates(scene.background, points.T)
        assert expected.min() > 0  # the background fills the frame
        gains.append(np.median(scene.frames[t][background_mask] / expected))
        assert np.abs(scene.frames[t][background_mask] - gains[-1] * expected).mean() < 0.001
    assert abs(gains[-1] - gains[0]) == pytest.approx(0.08, abs=0.001)
    assert np.ptp(scene.camera_matrices[:, 0, 1]) > 0.01
    assert np.ptp(np.linalg.det(scene.camera_matrices)) > 0.01


def test_figures_grow_swing_their_limbs_and_cross():
    scene = make_handheld(2, scale=0.5)
    front = scene.labels == 1
    heights, widths = front.any(axis=2).sum(axis=1), front.any(axis=1).sum(axis=1)
    assert heights[-1] / heights[0] == pytest.approx(1.4, abs=0.1)
    assert (widths / heights).max() > 1.5 * (widths / heights).min()
    gaps = scene.poses[0, :, 1] - scene.poses[1, :, 1]
    assert gaps[0] * gaps[-1] < 0


def test_shadows_darken_the_background_at_an_offset_from_the_figure():
    unshaded, shaded = (
        make_handheld(count=6, shadows=enabled, colour=False, noise=0) for enabled in (False, True)
    )
    np.testing.assert_array_equal(shaded.labels, unshaded.labels)
    for before, after, labels in zip(unshaded.frames, shaded.frames, unshaded.labels, strict=True):
        attenuation = 1 - after / before
        assert attenuation.min() >= 0 and 0.3 < attenuation.max() < 0.41
        assert attenuation[ndimage.binary_erosion(labels, iterations=2)].max() < 0.01
        offset = np.subtract(ndimage.center_of_mass(attenuation), ndimage.center_of_mass(labels))
        np.testing.assert_allclose(offset, (5, 14), atol=4)


def test_beetle_masks_match_their_size_and_poses():
    scene = make_swarm(count=1)
    assert scene.labels.max() == 12
    for label, (row, column, degrees) in enumerate(scene.poses[:, 0], start=1):
        dy, dx = (np.argwhere(scene.labels[0] == label) - (row, column)).T
        local_points = (dx - 1j * dy) * np.exp(-1j * np.radians(degrees))
        np.testing.assert_allclose(
            [local_points.real.max(), local_points.imag.max()], (6.6, 3.2), atol=1
        )


def test_beetles_turn_and_stay_in_view():
    poses = make_swarm(count=300, scale=0.1).poses
    assert (poses[..., :2] > 0.5).all() and (poses[..., :2] < (11.5, 19.5)).all()
    assert (np.ptp(poses[..., 2], axis=1) > 90).all()


@pytest.mark.parametrize(
    ("make_scene", "options"),
    [
        (make_handheld, {"n_objects": 3}),
        (make_handheld, {"count": 0}),
        (make_swarm, {"n_objects": 0}),
        (make_swarm, {"n_objects": 46}),
        (make_swarm, {"scale": 0}),
    ],
)
def test_the_error_names_the_invalid_parameter(make_scene, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_scene(**options)
