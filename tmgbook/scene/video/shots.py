"""Divide a video into shots, by comparing the thumbnails of its frames.

A thumbnail is grey, (h, w), with a range of about 1 and black at 0.
"""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.imaging.warp import get_pixel_grid
from tmgbook.scene.config import CONFIG
from tmgbook.scene.foreground.preprocessing import compute_fast_flow, crop_black_bars


@dataclass(frozen=True, eq=False)
class ShotFrames:
    """The frames of one shot."""

    times: np.ndarray  # their indices in the video, in order
    gains: np.ndarray  # how much brighter each is than the median frame


def find_shots(thumbnails: np.ndarray, ordered: bool) -> list[ShotFrames]:
    """The shots, in order of appearance. A blank frame is in none. Unordered frames are one shot.

    A cut is a peak in the mismatch between consecutive frames. Traffic and fast motion raise the
    mismatch of many frames in a row, and so make no peak.
    """
    thumbnails = crop_black_bars(thumbnails)
    times = np.flatnonzero(~find_blank_frames(thumbnails))
    if not ordered:
        return [ShotFrames(times, np.ones(len(times)))]
    pairs = [(0, 1), *(compare_frames(thumbnails[a], thumbnails[b]) for a, b in pairwise(times))]
    mismatches, steps = np.transpose(pairs)
    baseline = ndimage.rank_filter(mismatches, -3, 11, mode="constant")  # a cutaway makes two peaks
    cuts = np.flatnonzero(mismatches - baseline > CONFIG.max_mismatch)

    shots: list[list[int]] = []
    for run in np.split(np.arange(len(times)), cuts):
        for shot in sorted(shots, key=lambda shot: -shot[-1])[:4]:  # it may resume a recent shot
            mismatch, steps[run[0]] = compare_frames(
                *thumbnails[times.take([shot[-1], int(run[0])])]
            )
            if mismatch < CONFIG.max_mismatch:
                shot += run.tolist()
                break
        else:
            shots.append(run.tolist())
    # A small step is left to the fit, which measures it against the background.
    steps[np.abs(steps - 1) < 4 * CONFIG.noise_sigma] = 1
    gains = [np.cumprod(steps[shot]) for shot in shots]
    gains = [(x / np.median(x)).clip(1 / CONFIG.max_gain, CONFIG.max_gain) for x in gains]
    return [*map(ShotFrames, (times[shot] for shot in shots), gains, strict=True)]


def find_blank_frames(thumbnails: np.ndarray) -> np.ndarray:
    """Whether each frame has no texture, and is unlike the nearest one that has.

    That is true of a black frame and of a covered lens, but not of an empty floor.
    """
    contrasts = np.array([np.abs(_extract_texture(x)).max() for x in thumbnails])
    is_blank = contrasts < min(3 * CONFIG.noise_sigma, contrasts.max())
    textured = np.flatnonzero(~is_blank)
    for time in np.flatnonzero(is_blank):
        nearest = thumbnails[textured[np.abs(textured - time).argmin()]]
        is_blank[time] = compare_frames(nearest, thumbnails[time])[0] > CONFIG.max_mismatch
    return is_blank


def compare_frames(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The fraction of thumbnail `second` that `first` does not explain, and the gain between them.

    The explanations that are tried are a camera at rest, and then the optical flow.
    """
    at_rest = _measure_mismatch(first, second)
    if at_rest[0] < CONFIG.min_outlier_fraction:
        return at_rest
    x, y = cv2.split(get_pixel_grid(first.shape) + compute_fast_flow(second, first))
    moved = cv2.remap(first, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return min(at_rest, _measure_mismatch(moved, second))


def _measure_mismatch(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Texture must correlate locally, whatever its blur or tone. A flat patch keeps its level."""
    noise, max_log_gain = CONFIG.noise_sigma, np.log(CONFIG.max_gain)
    first, second = first.clip(0) + noise, second.clip(0) + noise
    gain = np.exp(np.median(np.log(second / first)[::2, ::2]).clip(-max_log_gain, max_log_gain))
    if abs(np.log(gain)) > 1 / 4:  # the brighter frame may be saturated
        ceiling = max(first.max(), second.max())
        first, second = np.minimum(first, ceiling / gain), np.minimum(second, ceiling * gain)
    a, b = _extract_texture(first), _extract_texture(second)
    aa, ab, bb = (cv2.blur(x, (9, 9)) + (noise / 2) ** 2 for x in (a * a, a * b, b * b))
    is_mismatch = np.where(
        np.maximum(aa, bb) < noise**2,
        np.abs(np.log(second / (gain * first))) > 1 / 4,
        ab < CONFIG.min_correlation * np.sqrt(aa * bb),
    )
    return float(is_mismatch.mean()), float(gain)


def _extract_texture(thumbnail: np.ndarray) -> np.ndarray:
    """A band-pass filter, which removes noise and shading."""
    return cv2.blur(thumbnail, (3, 3)) - cv2.blur(thumbnail, (7, 7))
