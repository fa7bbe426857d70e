"""The scene's two densities: Student's t for a residual, and a histogram for a colour."""

from math import gamma, pi

import cv2
import numpy as np

from tmgbook.imaging.filters import EPSILON
from tmgbook.scene.config import CONFIG

BINS_PER_AXIS = 96  # enough for opponent colours from -4 to 4


def compute_student_t_pdf(
    squared: np.ndarray, variance: np.ndarray | float, dimensions: int
) -> np.ndarray:
    """Student's t with two degrees of freedom, at a residual whose squared norm is `squared`.

    `variance` is the v of chapter 10: twice the squared scale. The true variance is infinite.
    """
    precision = 1 / (variance + squared)
    result = gamma(1 + dimensions / 2) / pi ** (dimensions / 2) * variance * precision
    for _ in range(dimensions // 2):  # np.power is several times slower
        result *= precision
    return result * np.sqrt(precision) if dimensions % 2 else result


def compute_background_weight(foreground: np.ndarray) -> np.ndarray:
    """(1 - q)⁴, a pixel's weight in the background's M-step, from `foreground`, which is q.

    With EM's own weight of 1 - q, the background would learn an uncertain object, and so lower
    its q further.
    """
    return np.square(np.square(1 - foreground))


def compute_inlier_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The median of the `values` whose `weights` are at least half of the largest."""
    inliers = np.sort(values[weights >= weights.max() / 2], axis=0)  # faster than np.median
    return inliers[len(inliers) // 2]


def compute_bin_keys(image: np.ndarray) -> np.ndarray:
    """The number of each pixel's bin in a colour histogram, for an `image` (H, W, C)."""
    levels = np.floor(image * CONFIG.histogram_bins + BINS_PER_AXIS // 2).clip(0, BINS_PER_AXIS - 1)
    strides = BINS_PER_AXIS ** np.arange(image.shape[2], dtype=float)
    return cv2.transform(levels, strides[None]).astype(np.int32)


def compute_bin_indices(frames: np.ndarray) -> np.ndarray:
    """The histogram bin of each pixel of `frames` (T, H, W, C), numbering only occupied bins."""
    keys, occupied = [*map(compute_bin_keys, frames)], np.zeros(BINS_PER_AXIS**3, bool)
    for image in keys:
        occupied[image] = True
    indices = (np.cumsum(occupied) - 1).astype(np.min_scalar_type(occupied.sum()))
    return np.array([indices.take(image) for image in keys])


def normalize_histogram(counts: np.ndarray, channels: int) -> np.ndarray:
    """h, the density in each bin, from `counts` (..., bins). It replaces the paper's uniform U."""
    fractions = counts / (counts.sum(axis=-1, keepdims=True) + EPSILON)
    bins_per_volume = CONFIG.histogram_bins**channels
    return ((fractions + CONFIG.histogram_floor) * bins_per_volume).astype(np.float32)
