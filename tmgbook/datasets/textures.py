"""Textures that move by cyclic shifts, for `transforms.all_shifts`."""

import numpy as np
from scipy import ndimage

from tmgbook.checks import check_count
from tmgbook.datasets.truth import ImageSet

SQUARE_SIDE, SQUARE_CONTRAST, SQUARE_BLUR_SIGMA = 16, 0.25, 1.2


def make_scattered(
    count: int = 150,
    n_objects: int = 3,
    shape: tuple[int, int] = (96, 128),
    noise: float = 0.15,
    random_state: int | None = 0,
) -> ImageSet:
    """Generate `count` greyscale frames of `shape`, each with one of `n_objects` 16 x 16 textures.

    Positions are uniform and wrap around the border; `shifts` has the top left corners. `noise` is
    the standard deviation of the Gaussian noise, and `random_state` is the seed.
    """
    check_count("count", count, 1)
    check_count("n_objects", n_objects, 1)
    check_count("min(shape)", min(shape), SQUARE_SIDE)
    rng = np.random.default_rng(random_state)
    squares = rng.normal(size=(n_objects, SQUARE_SIDE, SQUARE_SIDE))
    squares = ndimage.gaussian_filter(squares, SQUARE_BLUR_SIGMA, axes=(1, 2))
    frames = np.zeros((n_objects, *shape))
    frames[:, :SQUARE_SIDE, :SQUARE_SIDE] = SQUARE_CONTRAST * squares / squares.std()
    labels, shifts = rng.permutation(count) % n_objects, rng.integers(shape, size=(count, 2))
    return ImageSet(
        _render_frames(frames[labels], shifts, noise, rng), labels=labels, shifts=shifts
    )


def make_random_walk(
    count: int = 300, side: int = 24, noise: float = 0.7, random_state: int | None = 0
) -> ImageSet:
    """Generate `count` frames of one `side` x `side` texture of contrast 0.15, on a random walk.

    Each step is at most one pixel on each axis. At the default `noise` (a standard deviation), a
    shift can be recovered only with the help of adjacent frames. `random_state` is the seed.
    """
    check_count("count", count, 1)
    check_count("side", side, 1)
    rng = np.random.default_rng(random_state)
    texture = np.broadcast_to(rng.normal(0, 0.15, (side, side)), (count, side, side))
    shifts = rng.integers(-1, 2, (count, 2)).cumsum(axis=0)
    return ImageSet(_render_frames(texture, shifts, noise, rng), shifts=shifts)


def _render_frames(
    frames: np.ndarray, shifts: np.ndarray, noise: float, rng: np.random.Generator
) -> np.ndarray:
    rolled = [np.roll(frame, shift, (0, 1)) for frame, shift in zip(frames, shifts, strict=True)]
    return rng.normal(np.add(rolled, 0.5), noise).astype(np.float32)
