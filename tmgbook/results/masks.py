"""Upsample labels so that their boundaries follow the colour edges of the full-size frame.

Pixels near a boundary are classified by Bayes' rule. The upsampled mask is the prior, and each
likelihood is a Gaussian about the local mean colour on one side. With one σ for both sides, the
log odds are linear in the colour, so only their coefficients are interpolated.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from tmgbook.imaging.boxes import Box, Shape, find_bounding_box
from tmgbook.imaging.filters import (
    EPSILON,
    compute_squared_norm,
    premultiply_alpha,
    unpremultiply_alpha,
)
from tmgbook.imaging.warp import build_resize_matrix, resize_image
from tmgbook.media.writing import convert_to_uint8
from tmgbook.media.yuv import YuvImage, sample_image

# Lengths are in working pixels, and colours in 8-bit levels.
WINDOW_SIGMA = 1.0  # of the Gaussian window for each side's colour statistics
BOUNDARY_SIGMA = 0.7  # of a boundary's position
PRIOR_LOG_ODDS = 4.0  # in the interior of the mask
MAX_COLOUR_LOG_ODDS = 3.0  # below the prior's, so that colour cannot change the interior
MIN_COLOUR_SIGMA = 8.0
BOX_MARGIN = 5  # around an object's bounding box
MAP_WIDTH = 1024  # points are sampled in rows, since OpenCV limits the side of a map


@dataclass(frozen=True)
class Patch:
    """A `box` in a working frame of `shape`, and the same region in a frame of `full_shape`."""

    box: Box
    shape: Shape
    full_shape: Shape

    @cached_property
    def full_box(self) -> Box:
        rows, columns = (
            slice(int(side.start * full / length + 0.5), int(side.stop * full / length + 0.5))
            for side, length, full in zip(self.box, self.shape, self.full_shape, strict=True)
        )
        return rows, columns

    def upsample(self, image: np.ndarray) -> np.ndarray:
        """Resize `image` from `box` to `full_box`. It is aligned to within half a pixel."""
        return resize_image(image, tuple(side.stop - side.start for side in self.full_box))


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a boolean `mask` by a disc of `radius` pixels."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return cv2.dilate(mask.view(np.uint8), disc).view(bool)


def upsample_labels(
    labels: np.ndarray, working: np.ndarray, full: np.ndarray | YuvImage
) -> tuple[np.ndarray, dict[int, Box]]:
    """Labels for the 8-bit image `full`, from the `labels` of its resized copy `working`.

    It also returns a box around each label's pixels, with the labels in decreasing order.
    """
    result, boxes = np.zeros(full.shape[:2], labels.dtype), {}
    for label in (np.flatnonzero(np.bincount(labels.ravel())[1:])[::-1] + 1).tolist():
        patch = Patch(find_bounding_box(labels == label, BOX_MARGIN), labels.shape, result.shape)
        crop, boxes[label] = labels[patch.box], patch.full_box
        if labels.shape != result.shape:
            # Each layer extends under those in front, so that no gap opens where two meet.
            mask = dilate_mask(crop == label, 2) & (crop > 0) & (crop <= label)
            is_inside = _classify_pixels(mask.astype(np.float32), working, full, patch)
            np.copyto(result[patch.full_box], label, where=is_inside)
    return (labels if labels.shape == result.shape else result), boxes


def _classify_pixels(
    mask: np.ndarray, working: np.ndarray, full: np.ndarray | YuvImage, patch: Patch
) -> np.ndarray:
    colours = working[patch.box].astype(np.float32)
    inner_mean, inner_variance = _compute_local_moments(colours, mask)
    outer_mean, outer_variance = _compute_local_moments(colours, 1 - mask)
    variance = MIN_COLOUR_SIGMA**2 + (inner_variance + outer_variance) / 2
    slopes = (inner_mean - outer_mean) / variance[..., None]
    intercepts = -np.vecdot(slopes, inner_mean + outer_mean) / 2
    prior = patch.upsample(convert_to_uint8(cv2.GaussianBlur(mask, (0, 0), BOUNDARY_SIGMA)))

    # Colour can outweigh the prior only near the boundary, so it is read only there.
    reach, is_inside = 127.5 * MAX_COLOUR_LOG_ODDS / PRIOR_LOG_ODDS, prior > 127
    indices = np.flatnonzero(cv2.inRange(prior, 127.5 - reach, 127.5 + reach) > 0)
    if len(indices):
        indices = np.resize(indices, (len(indices) // MAP_WIDTH + 1, MAP_WIDTH))
        xy = cv2.merge(np.divmod(indices.astype(np.int32), prior.shape[1])[::-1]).astype(np.float32)
        to_full = np.column_stack([np.eye(2), [side.start for side in patch.full_box[::-1]]])
        to_working = build_resize_matrix(prior.shape[::-1], mask.shape[::-1])[:2]
        terms = sample_image(np.dstack([slopes, intercepts]), cv2.transform(xy, to_working))
        rgb = sample_image(full, cv2.transform(xy, to_full))
        log_ratios = sum(terms[..., c] * rgb[..., c] for c in range(3)) + terms[..., 3]
        log_priors = PRIOR_LOG_ODDS * (prior.take(indices) / np.float32(127.5) - 1)
        is_inside.put(indices, log_priors + log_ratios > 0)
    return is_inside


def _compute_local_moments(colours: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The local mean and variance of `colours` in `mask`, with its mixed edge downweighted."""
    weights = mask * cv2.blur(mask, (3, 3)) ** 4 + EPSILON
    sums = premultiply_alpha(np.dstack([colours, compute_squared_norm(colours)]), weights)
    moments, _ = unpremultiply_alpha(cv2.GaussianBlur(sums, (0, 0), WINDOW_SIGMA) / EPSILON)
    mean = moments[..., :3]
    return mean, (moments[..., 3] - np.vecdot(mean, mean)).clip(0)
