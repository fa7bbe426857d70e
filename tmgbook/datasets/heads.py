"""A real head composited over a real photograph, in place of Frey and Jojic's videos."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tmgbook.checks import scale_to_unit_range
from tmgbook.datasets.loaders import DATA_DIRECTORY, load_photo
from tmgbook.datasets.rendering import reflect_into_range
from tmgbook.datasets.truth import ImageSet

FRONTAL_FRAME_COUNT = 30  # the source clip starts with this many frames of one frontal pose


def make_heads(
    count: int = 400,
    max_shift: int = 5,
    background: str | np.ndarray = "gravel",
    turning: bool = True,
    random_state: int | np.random.Generator | None = 0,
) -> ImageSet:
    """Generate 44 x 28 frames of a talking head that translates over a panning background.

    The source clip plays forwards and backwards, so heads repeat: see `ImageSet.sources`.

    Args:
        count: the number of frames.
        max_shift: the largest integer shift on each axis. From 5, the border may crop the head.
        background: one of `PHOTOS`, or a 2-D array of at least 44 x 28 (uint8, uint16 or in
            [0, 1]). The larger it is, the less often a patch repeats.
        turning: whether the head's tilt and expression vary (Fig. 5) or are constant (Fig. 4).
        random_state: a seed or generator.
    """
    if count < 1 or max_shift < 0:
        raise ValueError(f"Expected count >= 1 and max_shift >= 0; got {count=}, {max_shift=}.")
    rng = np.random.default_rng(random_state)
    with np.load(DATA_DIRECTORY / "heads.npz") as archive:  # the heads have premultiplied alpha
        heads, masks = scale_to_unit_range(archive["heads"]), scale_to_unit_range(archive["masks"])
    height, width = heads.shape[1:]
    photo = _load_background(background, (height, width))

    time = np.arange(count)
    last_index = (len(heads) if turning else FRONTAL_FRAME_COUNT) - 1
    sources = reflect_into_range(time + rng.integers(2 * last_index), last_index)

    # A reflected straight path whose slope is the golden ratio covers the square uniformly.
    speeds = 0.9 * rng.permutation([1, (5**0.5 - 1) / 2])
    head_path = rng.uniform(0, 1000, 2) + np.outer(time, speeds)
    radius = max_shift + 0.499
    shifts = np.rint(reflect_into_range(head_path, 2 * radius) - radius).astype(int)

    # The pan is faster than the head; otherwise the model could align the background instead.
    camera_path = rng.uniform(0, 1000, 2) + np.outer(time, rng.uniform((2, 6), (3, 8)))
    tops = reflect_into_range(camera_path[:, 0], photo.shape[0] - height).astype(int)
    lefts = reflect_into_range(camera_path[:, 1], photo.shape[1] - width).astype(int)
    patches = sliding_window_view(photo, (height, width))[tops, lefts]

    def apply_shifts(images: np.ndarray) -> np.ndarray:
        padded = np.pad(images, ((0, 0), (max_shift,) * 2, (max_shift,) * 2))
        windows = sliding_window_view(padded, (height, width), axis=(1, 2))
        return windows[sources, max_shift - shifts[:, 0], max_shift - shifts[:, 1]]

    images = apply_shifts(heads) + (1 - apply_shifts(masks)) * patches
    return ImageSet(images.clip(0, 1), shifts=shifts, sources=sources)


def _load_background(background: str | np.ndarray, min_shape: tuple[int, int]) -> np.ndarray:
    photo = load_photo(background) if isinstance(background, str) else np.asarray(background)
    if photo.ndim != 2 or np.less(photo.shape, min_shape).any():
        raise ValueError(f"background must be 2-D and at least {min_shape}; got {photo.shape}.")
    photo = scale_to_unit_range(photo, np.float64)
    if not ((photo >= 0) & (photo <= 1)).all():
        raise ValueError("background has NaN or values outside [0, 1]. Rescale it to [0, 1].")
    return photo.astype(np.float32)
