"""Input validation shared by both models: images, counts, choices and random seeds."""

from collections.abc import Collection
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

Seed = int | np.random.RandomState | np.random.Generator | None


def validate_images(
    images: ArrayLike, name: str = "images", dtype: DTypeLike = np.float64
) -> np.ndarray:
    """Validate `images`, and convert them to `dtype` as `scale_to_unit_range` does.

    The shape must be (count, height, width) or (count, height, width, 3). `name` is the
    parameter's name in error messages.
    """
    if isinstance(images, list | tuple):
        if len(shapes := {np.shape(image) for image in images}) > 1:
            examples = " and ".join(map(str, sorted(shapes)[:2]))
            raise ValueError(
                f"{name} differ in size: {examples}. Crop or resize them to one shape."
            )
        if len({np.asarray(image).dtype for image in images}) > 1:
            # Stacking first would promote a uint8 image to float without scaling it.
            images = [scale_to_unit_range(np.asarray(image), dtype) for image in images]
    stack = np.asarray(images)
    if stack.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be an array of real numbers; got dtype {stack.dtype}. "
            "To read a file, use load_frames(path)."
        )
    if stack.size == 0:
        raise ValueError(f"Got no {name}: the shape is {stack.shape}. Pass at least one.")
    if not (stack.ndim == 3 or (stack.ndim == 4 and stack.shape[-1] == 3)):
        raise ValueError(
            f"{name} must have shape (count, height, width) or (count, height, width, 3); got "
            f"{stack.shape}. Reshape flattened rows, wrap a single image as image[None], or drop "
            "an alpha channel."
        )
    stack = scale_to_unit_range(stack, dtype)
    is_finite = np.isfinite(stack).reshape(len(stack), -1).all(axis=1)
    if not is_finite.all():
        raise ValueError(
            f"{name} contain NaN or infinity, first at index {is_finite.argmin()}. "
            f"Remove those {name}, or replace the values with numpy.nan_to_num."
        )
    return stack


def scale_to_unit_range(pixels: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Convert `pixels` to `dtype`. uint8 and uint16 are scaled to [0, 1]; other types are not."""
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return np.true_divide(pixels, np.iinfo(pixels.dtype).max, dtype=dtype)
    return pixels.astype(dtype, copy=False)


def check_count(name: str, value: object, minimum: int, auto: bool = False) -> None:
    """Require parameter `name`'s `value` to be an integer >= `minimum`, or "auto" if `auto`."""
    if auto and isinstance(value, str) and value == "auto":
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        expected = f"a whole number of at least {minimum}" + (', or "auto"' if auto else "")
        raise ValueError(f"{name} must be {expected}; got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Require parameter `name`'s `value` to be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Invalid {name}={value!r}. Choose from {', '.join(choices)}.")


def make_generator(random_state: Seed) -> np.random.Generator:
    """Convert `random_state` to a `Generator`. A `RandomState` advances, as in scikit-learn."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
