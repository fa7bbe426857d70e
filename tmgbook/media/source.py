"""The interface that every input format implements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

DEFAULT_FRAME_RATE = 25  # frames per second, for input without timestamps
RANGE_TOLERANCE = 1e-6  # the rounding error by which floats may lie outside [0, 1]
MIN_8_BIT_PEAK = 16  # non-integer data with a lower maximum is not treated as 8-bit levels


@dataclass(frozen=True)
class Frame:
    name: str  # for error messages
    pixels: Any  # upright: an array of (height, width) or (height, width, 3 or 4), or a YuvImage
    time: float  # in seconds from the source's first frame
    duration: float

    @classmethod
    def from_index(cls, name: str, pixels: np.ndarray, index: int) -> Frame:
        """A frame that has no timestamp, timed by its `index` at `DEFAULT_FRAME_RATE`."""
        return cls(name, pixels, index / DEFAULT_FRAME_RATE, 1 / DEFAULT_FRAME_RATE)


@dataclass(frozen=True)
class FrameSource:
    """An input whose frames are decoded on demand."""

    name: str
    read_frames: Callable[[slice], Iterator[Frame]]  # with pixels in their stored dtype
    # It may stop at the given limit. A video counts packets, which can outnumber its frames.
    count_frames: Callable[[int | None], int]
    file_names: tuple[str, ...] = ()  # for a directory, the relative path of each image
    is_normalized: bool = False  # whether a model was fitted to these values as they are

    @property
    def count(self) -> int:
        return self.count_frames(None)

    def normalize_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """`pixels` unchanged if uint8 or uint16, and otherwise as float32 in [0, 1]."""
        if self.is_normalized or _has_fixed_range(pixels):
            return pixels
        black, white = self.value_range
        return (np.subtract(pixels, black, dtype=float) / (white - black)).astype(np.float32)

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """(black, white) over all frames, so that no frame's values depend on the selection."""
        low, high, is_integral = 0.0, -np.inf, True
        for frame in self.read_frames(slice(None)):
            if _has_fixed_range(frame.pixels):
                continue
            if not np.isfinite(frame.pixels).all():
                raise ValueError(f"There is NaN or infinity in {frame.name}. Replace those values.")
            low, high = min(low, float(frame.pixels.min())), max(high, float(frame.pixels.max()))
            is_integral = is_integral and not np.any(frame.pixels % 1)
        if low > -RANGE_TOLERANCE and high < 1 + RANGE_TOLERANCE:
            return 0, 1
        if low == 0 and high <= 255 and (is_integral or high > MIN_8_BIT_PEAK):
            return 0, 255  # MATLAB code often stores 8-bit pixels as doubles
        return low, high if high > low else 0


def _has_fixed_range(pixels: np.ndarray) -> bool:
    return pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2
