"""Choose the values that are displayed as black and white, so that dim input is visible."""

import warnings
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from tmgbook.checks import scale_to_unit_range
from tmgbook.media.clip import Clip
from tmgbook.media.writing import convert_to_uint8, save_picture

MAX_DIM_SPAN = 0.25  # input with no larger a range has at most 64 levels in 8 bits
OUTLIER_FRACTION = 0.01  # of a sensor's pixels, which may be hot or dead
MAX_OVERSHOOT = 0.4  # by which noise may take an array outside [0, 1] without a stretch


@dataclass(frozen=True)
class DisplayRange:
    black: float = 0.0
    white: float = 1.0
    bit_depth: int = 8  # of the saved images

    @classmethod
    def from_clip(cls, clip: Clip) -> DisplayRange:
        """[0, 1], unless `clip` has over 8 bits, and uses little of that range or exceeds it."""
        if clip.dtypes == {np.dtype(np.uint8)}:
            return cls()
        minima, maxima = (
            scale_to_unit_range(reduce(extreme, clip.frames))
            for extreme in (np.minimum, np.maximum)
        )
        low = np.quantile(minima, OUTLIER_FRACTION, method="higher")
        high = np.quantile(maxima, 1 - OUTLIER_FRACTION, method="lower")
        if high <= low:  # only the outliers vary
            low, high = minima.min(), maxima.max()
        span = high - low
        if span <= 0 or (span > MAX_DIM_SPAN and max(-low, high - 1) <= MAX_OVERSHOOT):
            return cls(bit_depth=16 if np.dtype(np.uint16) in clip.dtypes else 8)
        black, white = minima[minima >= low - span].min(), maxima[maxima <= high + span].max()
        message = f"The saved images are stretched: {black:.6g} as black and {white:.6g} as white."
        warnings.warn(message, stacklevel=1)
        return cls(float(black), float(white), bit_depth=16)

    def normalize_image(self, image: np.ndarray) -> np.ndarray:
        """Map `image` from the model's units, so that black is 0 and white is 1."""
        return (image - self.black) / (self.white - self.black)

    def convert_to_rgb(self, pixels: np.ndarray) -> np.ndarray:
        """`pixels` of the input, or floats in the model's units, as 8-bit RGB."""
        if pixels.dtype != np.uint8 or self.bit_depth > 8:
            pixels = convert_to_uint8(self.normalize_image(scale_to_unit_range(pixels)))
        pixels = np.ascontiguousarray(pixels)
        return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)

    def save_picture(self, path: Path, image: np.ndarray, alpha: np.ndarray | None = None) -> None:
        """Write `image`, in the model's units, and any `alpha` to `path`."""
        save_picture(path, self.normalize_image(image), alpha, self.bit_depth)
