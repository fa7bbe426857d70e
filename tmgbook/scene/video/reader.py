"""Read the frames of a video on demand, so that it need not fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmgbook.checks import scale_to_unit_range
from tmgbook.imaging.intensity import IntensityScale, estimate_intensity_range
from tmgbook.progress import create_progress_bar
from tmgbook.scene.foreground.preprocessing import make_thumbnail


@dataclass(frozen=True, eq=False)
class VideoReader:
    source: Any  # an array of frames, or an object that gives one when it is sliced

    def __len__(self) -> int:
        return len(self.source)

    def read_raw(self, times: Iterable[int]) -> np.ndarray:
        """The frames with the indices `times` as (T, H, W, C), in their stored dtype."""
        frames = np.concatenate([self.source[time : time + 1] for time in times])
        return frames.reshape(*frames.shape[:3], -1)


def convert_to_float(pixels: np.ndarray) -> np.ndarray:
    """`pixels` as float32, or as float64 if their dtype needs it. uint8 and uint16 are scaled."""
    fits_float32 = pixels.dtype in (np.float32, np.uint8, np.uint16)
    return scale_to_unit_range(pixels, np.float32 if fits_float32 else np.float64)


@dataclass(frozen=True)
class Normalizer:
    """Maps raw frames to the model's intensities, which have a range of about 1."""

    scale: IntensityScale
    minimum: float  # of the video, in the model's intensities

    @classmethod
    def from_ranges(cls, ranges: np.ndarray, gains: np.ndarray | float = 1.0) -> Normalizer:
        """From each frame's intensity range, (T, 2), as it would be without its gain over 1."""
        low, high = float(ranges.min()), float(ranges.max())
        # A gain leaves black unchanged, so black is 0, unless the data is far from it or below it.
        zero = float(np.clip(0, low - 10 * (high - low), low))
        span = float(np.ptp((ranges.T - zero) / np.maximum(gains, 1))) or 1.0
        return cls(IntensityScale(zero, span), (low - zero) / span)

    def normalize_frames(self, raw: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """The `raw` frames (T, H, W, C) with their `gains` divided out, and hot pixels clipped."""
        frames = np.empty(raw.shape, np.float32)
        for frame, pixels, gain in zip(frames, raw, gains.tolist(), strict=True):
            scale = IntensityScale(self.scale.zero, self.scale.span * gain)
            scale.normalize(convert_to_float(pixels)).clip(-1, self.minimum + 2, out=frame)
        return frames


@dataclass(frozen=True, eq=False)
class Survey:
    """What one pass over a video records of each frame."""

    ranges: np.ndarray  # (T, 2): its least and greatest intensity
    thumbnails: np.ndarray  # (T, h, w), with a range of about 1


def survey_frames(reader: VideoReader, progress: bool) -> Survey:
    """Read each frame once, with a bar if `progress`."""
    ranges, thumbnails = [], []
    with create_progress_bar("Finding cuts", len(reader), progress) as bar:
        for time in range(len(reader)):
            frame = convert_to_float(reader.read_raw([time])[0])
            ranges.append(estimate_intensity_range(frame))
            thumbnails.append(make_thumbnail(frame.clip(*ranges[-1])))
            bar.update()
    scale = Normalizer.from_ranges(np.array(ranges)).scale
    return Survey(np.array(ranges), scale.normalize(np.array(thumbnails)))
