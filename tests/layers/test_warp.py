from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from tmgbook.imaging.warp import build_pose_matrices, compute_footprint, warp_image
from tmgbook.layers import Layer
from tmgbook.layers.warp import lift, place, to_frame

ORIGIN, FRAME_SHAPE = np.array([4.0, 3.0]), (14, 17)
POSES = st.tuples(st.floats(-12, 25), st.floats(-12, 28), st.just(0) | st.floats(-180, 180))
STRETCH = np.array([[1.4, 0.3], [-0.1, 0.8]])
TOLERANCE = 1 / 32  # OpenCV may quantise sampling coordinates to 1/32 pixel


def sample_bilinear(image, points):
    return ndimage.map_coordinates(image, points, order=1, mode="grid-constant")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(POSES)
def test_lift_samples_frame_at_transformed_points(pose):
    frame, pose = np.random.default_rng(0).random(FRAME_SHAPE, np.float32), np.array(pose)
    points = to_frame(np.moveaxis(np.indices((9, 7)), 0, -1) - ORIGIN, pose)
    lifted = np.zeros((9, 7))
    box, patch = lift(frame[None], ORIGIN, pose, (9, 7))
    lifted[box] = patch[0]
    np.testing.assert_allclose(
        lifted, sample_bilinear(frame, np.moveaxis(points, -1, 0)), atol=TOLERANCE
    )


def test_positive_rotation_is_counter_clockwise():
    image = np.arange(25, dtype=np.float32).reshape(5, 5)
    _, patch = place(image[None], np.array([2, 2]), np.array([2, 2, 90]), (5, 5), nearest=True)
    np.testing.assert_array_equal(patch[0], np.rot90(image))


def test_pose_matrix_applies_stretch_then_rotation_then_translation():
    poses = np.array([[10, 20, 90], [1, 2, 0]])
    matrices = build_pose_matrices(ORIGIN, poses, np.array([STRETCH, 2 * STRETCH]))
    points = matrices @ [*(ORIGIN + (1, 0)), 1]
    np.testing.assert_allclose(points, [[10.1, 21.4, 1], [3.8, 1.8, 1]])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(POSES, st.integers(1, 4))
def test_footprint_contains_all_nonzero_pixels(pose, channels):
    image = np.random.default_rng(0).random((9, 7, channels), np.float32)
    matrix = build_pose_matrices(ORIGIN, np.array(pose), STRETCH)
    box, target = (
        compute_footprint(matrix, image.shape, FRAME_SHAPE),
        np.zeros((*FRAME_SHAPE, channels)),
    )
    target[box] = warp_image(image, matrix, box)
    points = np.tensordot(
        np.linalg.inv(matrix)[:2], [*np.indices(FRAME_SHAPE), np.ones(FRAME_SHAPE)], 1
    )
    expected = np.dstack([sample_bilinear(plane, points) for plane in np.moveaxis(image, -1, 0)])
    np.testing.assert_allclose(target, expected, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("corner", "shape"),
    [((2, 3), (9, 7)), ((2.5, 3), (10, 7)), ((-4, 15), (5, 2)), ((14, 3), (0, 7))],
)
def test_footprint_of_translation_is_tight(corner, shape):
    matrix = build_pose_matrices(np.zeros(2), np.array([*corner, 0]))
    box = compute_footprint(matrix, (9, 7), FRAME_SHAPE)
    assert warp_image(np.ones((9, 7), np.float32), matrix, box).shape == shape


def test_placed_and_locate_agree_under_stretch():
    mask = np.zeros((9, 7), np.float32)
    mask[5:8, 1:4] = 1
    layer = replace(
        Layer.start(mask, mask[None], 0.1, (10, 10), count=2, time=1).moved(degrees=25),
        stretches=np.array([np.eye(2), 2 * STRETCH]),
    )
    [(time, box, patch)] = layer.placed(layer.masks[None], (30, 30))
    centre = np.add(ndimage.center_of_mass(patch[0]), [axis_slice.start for axis_slice in box])
    np.testing.assert_allclose(centre, layer.locate((6, 2))[time], atol=0.05)
    assert patch.sum() == pytest.approx(9 * np.linalg.det(2 * STRETCH), rel=0.02)
