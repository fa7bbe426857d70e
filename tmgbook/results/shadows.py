"""Detect shadows on the background, and assign each to the layer that casts it."""

from functools import lru_cache

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.imaging.boxes import Shape, get_full_box
from tmgbook.imaging.filters import (
    EPSILON,
    blur_image,
    estimate_sigma,
    premultiply_alpha,
    unpremultiply_alpha,
)
from tmgbook.results.frames import AnnotatedFrame, FrameReader
from tmgbook.results.masks import dilate_mask

# Attenuation is log(expected intensity / observed intensity). Lengths are in working pixels.
MIN_ATTENUATION, MIN_UMBRA_ATTENUATION = 0.03, 0.1  # hysteresis thresholds
MIN_Z_SCORE, MIN_UMBRA_Z_SCORE = 1.5, 4.0  # the same, in units of the local noise
INTENSITY_OFFSET = 12  # 8-bit levels added to every pixel, to suppress noise in dark regions
MAX_CHROMA_RATIO = 1.5  # of the channels' difference in attenuation to their mean
PENUMBRA_WIDTH = 6
NOISE_WINDOW_SIGMA = 6
MAX_GAP_RATIO = 0.8  # of the gap between an object and its shadow to the root of the object's area
GAP_TOLERANCE = 2  # objects share a shadow if their gaps to it differ by no more
SAMPLE_STRIDE = 13  # between the pixels that frame-wide statistics use
OPENING_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))  # the smallest umbra


def label_shadows(reader: FrameReader, frame: AnnotatedFrame) -> np.ndarray:
    """The labels of a `frame` from `reader`, with each shadow labelled as its object."""
    labels = frame.labels
    is_background = (labels == 0) & frame.is_scene
    if not labels.any() or not is_background.any():
        return labels
    candidates, umbra = _detect_shadows(reader, frame, is_background)
    components, count = ndimage.label(candidates, np.ones((3, 3)))
    has_umbra = np.bincount(components[umbra], minlength=count + 1) > 0
    is_shadow = has_umbra.take(components) & (components > 0)
    components = components[is_shadow]

    areas = np.bincount(labels.ravel())
    objects = np.flatnonzero(areas[1:]) + 1
    complements = ((labels != label).view(np.uint8) for label in objects)
    distances = np.array([cv2.distanceTransform(x, cv2.DIST_L2, 3)[is_shadow] for x in complements])
    gaps = np.full((len(objects), count + 1), np.inf, np.float32)
    for gap, distance, area in zip(gaps, distances, areas[objects], strict=True):
        np.minimum.at(gap, components, distance)
        gap[gap > MAX_GAP_RATIO * area**0.5] = np.inf
    is_caster = (np.isfinite(gaps) & (gaps <= gaps.min(axis=0) + GAP_TOLERANCE))[:, components]
    nearest = np.where(is_caster, distances, np.inf).argmin(axis=0)
    result = labels.copy()
    result[is_shadow] = objects[nearest] * is_caster.any(axis=0)
    return result


def _detect_shadows(
    reader: FrameReader, frame: AnnotatedFrame, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(candidates, umbra): where `mask` is darker, and much darker, with a similar chroma."""
    box, observed = get_full_box(mask.shape), frame.working_pixels
    expected = reader.render_panorama(frame.shot.background, frame, box)
    if frame.shot.background.ndim == 2:
        observed = cv2.cvtColor(cv2.cvtColor(observed, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    weights = mask.astype(np.float32)
    log_ratios = np.log(_smooth_intensity(expected, weights) / _smooth_intensity(observed, weights))
    red, green, blue = cv2.split(log_ratios - _fit_illumination(log_ratios, mask))
    attenuation = (red + green + blue) / 3
    chroma = np.maximum(np.abs(red - green), np.abs(blue - green))

    # Misregistration is symmetric, so pixels that are too bright measure it without the shadows.
    bright_energy = blur_image(np.square(attenuation.clip(None, 0)) * weights, NOISE_WINDOW_SIGMA)
    sigma = np.sqrt(2 * bright_energy / (blur_image(weights, NOISE_WINDOW_SIGMA) + EPSILON))
    sigma = np.maximum(sigma, estimate_sigma(attenuation[mask][::SAMPLE_STRIDE], 0))
    is_darker = attenuation > np.maximum(MIN_ATTENUATION, MIN_Z_SCORE * sigma)
    shadow = mask & is_darker & (chroma < MAX_CHROMA_RATIO * attenuation)
    umbra = shadow & (attenuation > np.maximum(MIN_UMBRA_ATTENUATION, MIN_UMBRA_Z_SCORE * sigma))
    umbra = cv2.morphologyEx(umbra.view(np.uint8), cv2.MORPH_OPEN, OPENING_KERNEL).view(bool)
    return shadow & dilate_mask(umbra, PENUMBRA_WIDTH), umbra


def _smooth_intensity(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = cv2.blur(premultiply_alpha(image.astype(np.float32), weights), (3, 3))
    return unpremultiply_alpha(sums)[0] + INTENSITY_OFFSET


def _fit_illumination(log_ratios: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Model exposure and vignetting: a robust quadratic fit to `log_ratios` within `mask`."""
    basis = _build_basis(mask.shape)
    indices = np.flatnonzero(mask)[::SAMPLE_STRIDE]
    design, targets = basis.reshape(-1, 4)[indices], log_ratios.reshape(-1, 3)[indices]
    predictions = np.median(targets, axis=0)
    for _ in range(3):
        residuals = (targets - predictions) @ np.full(3, 1 / 3, np.float32)
        weighted = design.T / (1 + np.square(residuals / MIN_UMBRA_ATTENUATION)) ** 2
        coefficients = np.linalg.lstsq(weighted @ design, weighted @ targets)[0]
        predictions = design @ coefficients
    return cv2.transform(basis, coefficients.T)


@lru_cache(1)
def _build_basis(shape: Shape) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    return np.dstack([np.ones_like(y), y, x, y**2 + x**2]).astype(np.float32)
