import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from tmgbook import transforms


def locate_warped_dot(transform, shape=(11, 11), dot=(-3, 0)):
    """The position of `dot` after `transform`. Both are offsets from the centre."""
    gammas = transform.for_images(shape)
    latent = np.zeros(gammas.latent_shape)
    latent[tuple(np.array(latent.shape) // 2 + dot)] = 1
    observed = (gammas[0] @ latent.ravel()).reshape(shape)
    return ndimage.center_of_mass(observed) - np.array(shape) // 2


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        ({"shifts": [(1, -2)]}, (-2, -2)),
        ({"shifts": [(0.25, 0.5)]}, (-2.75, 0.5)),
        ({"angles": 90}, (0, -3)),  # counter-clockwise: up becomes left
        ({"angles": 45, "interpolation": "permutation"}, (-2, -2)),
        ({"angles": -90, "interpolation": "permutation"}, (0, 3)),
        ({"scales": 1 / 3}, (-1, 0)),
        ({"shears": 1 / 3}, (-3, 1)),
        ({"shears": 1 / 3, "interpolation": "permutation"}, (-3, 1)),
        ({"angles": 90, "shifts": [(1, 0)]}, (1, -3)),
    ],
)
def test_pose_is_the_displacement_of_the_content(pose, expected):
    np.testing.assert_allclose(locate_warped_dot(transforms.affine(**pose)), expected, atol=1e-6)


def test_shifts_crop_or_wrap_each_channel():
    latent = np.random.default_rng(0).random((7, 6, 3))
    cropped, cyclic = transforms.shifts(1), transforms.shifts(1, wrap=True)
    for index, (row_shift, column_shift) in enumerate(cropped.poses):
        rolled = np.roll(latent, (row_shift, column_shift), (0, 1))
        assert (cyclic.for_images((7, 6, 3))[index] @ latent.ravel() == rolled.ravel()).all()
        assert (
            cropped.for_images((5, 4, 3))[index] @ latent.ravel() == rolled[1:-1, 1:-1].ravel()
        ).all()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.floats(-360, 360), st.floats(-1, 1), st.floats(-2, 2), st.integers(1, 30), st.integers(1, 30)
)
def test_three_shears_never_read_a_pixel_twice(angle, shear, shift, height, width):
    rotation = transforms.affine([shift], angle, shears=shear, interpolation="permutation")
    gammas = rotation.for_images((height, width))
    assert gammas.is_diagonal and (gammas.stacked.sum(axis=1) == 1).all()


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_interpolated_rotations_are_not_diagonal(interpolation):
    assert (
        not transforms.affine(angles=40, interpolation=interpolation).for_images((9, 9)).is_diagonal
    )


def test_there_are_29_different_shear_shifts():
    assert (
        len(np.unique(transforms.shear_shifts().poses, axis=0))
        == len(transforms.shear_shifts())
        == 29
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: transforms.shifts(-1), "whole number"),
        (lambda: transforms.affine(angles=[]), "at least one"),
        (lambda: transforms.affine(scales=0), "positive scale"),
        (lambda: transforms.affine(scales=2, interpolation="permutation"), "cannot scale"),
        (lambda: transforms.affine(interpolation="cubic"), "must be one of"),
        (lambda: transforms.from_matrices([np.eye(4)], (3, 3)), "a column for each pixel"),
        (lambda: transforms.from_matrices([np.eye(4)], (2, 2)).for_images((3, 3)), "4 rows"),
        (lambda: transforms.shifts(20).for_images((1080, 1920)), "Shrink"),
    ],
)
def test_invalid_arguments_raise(build, message):
    with pytest.raises(ValueError, match=message):
        build()
