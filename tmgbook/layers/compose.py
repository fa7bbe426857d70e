"""Composite layers into frames, and assign each pixel to a layer."""

from collections.abc import Sequence

import numpy as np

from tmgbook.imaging.boxes import Box, Shape
from tmgbook.layers import densities
from tmgbook.layers.densities import Outliers, compute_density, compute_outlier_density, uniform
from tmgbook.layers.model import Layer

type WarpedLayer = list[tuple[int, Box, np.ndarray]]  # (time, box, T π stacked on T f)


def warp_layer(layer: Layer, shape: Shape) -> WarpedLayer:
    """Return T π and T f in each frame of `shape` in which `layer` is visible."""
    return layer.placed(np.concatenate([layer.masks[None], layer.colours]), shape)


def blend_layers(frames: np.ndarray, warped_layers: Sequence[WarpedLayer]) -> np.ndarray:
    """Alpha-blend `warped_layers`, listed front to back, onto `frames` (C, T, H, W), in place."""
    for warped_layer in reversed(warped_layers):
        for time, box, patch in warped_layer:
            target = frames[:, time, *box]
            target += patch[0] * (patch[1:] - target)
    return frames


def explained_by(
    layer: Layer, frames: np.ndarray, alpha: float, outliers: Outliers = uniform
) -> np.ndarray:
    """Return ρ = T π * r of `layer` in `frames`, with r of (6) for `alpha` and `outliers`."""
    responsibility = np.zeros(frames.shape[1:], np.float32)
    for time, box, patch in warp_layer(layer, frames.shape[2:]):
        pixels = frames[:, time, *box]
        u = compute_outlier_density(pixels, outliers)
        p_f = compute_density(pixels, patch[1:], layer.sigma, alpha, u)
        responsibility[time, *box] = patch[0] * densities.inlier_share(p_f, alpha, u)
    return responsibility


def predict_labels(
    layers: Sequence[Layer],
    frames: np.ndarray,
    p_b: np.ndarray,
    alpha: float,
    outliers: Outliers = uniform,
) -> np.ndarray:
    """Label each pixel of `frames` with its most probable layer, from 1, or 0 for the background.

    That is the largest term of (2) for several `layers`, listed front to back, with α = `alpha` and
    U = `outliers`: p(x) = Σ_l π_l Π_{k<l} (1 - π_k) p_l + Π_k (1 - π_k) `p_b`.
    """
    labels, max_terms = np.zeros(frames.shape[1:], np.uint8), p_b.copy()
    for label, layer in reversed(list(enumerate(layers, start=1))):
        for time, box, patch in warp_layer(layer, frames.shape[2:]):
            pixels = frames[:, time, *box]
            u = compute_outlier_density(pixels, outliers)
            front_term = patch[0] * compute_density(pixels, patch[1:], layer.sigma, alpha, u)
            back_term = (1 - patch[0]) * max_terms[time, *box]
            labels[time, *box][front_term > back_term] = label
            max_terms[time, *box] = np.maximum(front_term, back_term)
    return labels
