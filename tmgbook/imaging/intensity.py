"""Intensity scales and colour spaces. Frames are (T, H, W, C)."""

from dataclasses import dataclass

import cv2
import numpy as np

# Brightness, red against blue, and green against both. Shadows and noise change brightness more
# than hue, so the last two are doubled.
OPPONENT = (
    np.array([[1, 1, 1], [1, 0, -1], [-1, 2, -1]]) / np.sqrt([[3], [2], [6]]) * [[1], [2], [2]]
)


@dataclass(frozen=True)
class IntensityScale:
    """The linear map that takes `zero` to 0, and `zero + span` to 1."""

    zero: float
    span: float

    def normalize(self, values: np.ndarray) -> np.ndarray:
        result = np.subtract(values, self.zero, order="C")
        result /= self.span
        return result.astype(np.float32, copy=False)

    def denormalize(self, values: np.ndarray) -> np.ndarray:
        return self.zero + self.span * values


def estimate_intensity_range(frame: np.ndarray) -> tuple[float, float]:
    """The minimum and maximum of one `frame`, after a median filter has removed isolated pixels."""
    low = frame.min()  # subtracted first, so that float32 is exact enough
    filtered = cv2.medianBlur((frame - low).astype(np.float32, order="C"), 3)
    return float(low) + float(filtered.min()), float(low) + float(filtered.max())


def convert_to_opponent(frames: np.ndarray) -> np.ndarray:
    """RGB `frames` in opponent colours."""
    rows = frames.reshape(len(frames), -1, 3)  # one image, with a frame in each row
    return cv2.transform(rows, OPPONENT).reshape(frames.shape)
