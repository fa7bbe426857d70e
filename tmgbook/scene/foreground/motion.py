"""The evidence m that optical flow gives for a pixel being foreground."""

from dataclasses import replace

import cv2
import numpy as np

from tmgbook.imaging.filters import (
    blur_image,
    compute_squared_norm,
    estimate_variance,
    multiply_channels,
    premultiply_alpha,
)
from tmgbook.imaging.warp import get_pixel_grid, remap_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_background_weight, compute_student_t_pdf
from tmgbook.scene.features import Flow, scan_bidirectionally
from tmgbook.scene.foreground.camera import Camera
from tmgbook.scene.foreground.parallax import (
    Residuals,
    compare_with_parallax,
    estimate_epipolar_directions,
)


def compute_motion_odds(
    flow: Flow, camera: Camera, foreground: np.ndarray, drift: float, is_initial: bool = False
) -> tuple[np.ndarray, Camera]:
    """m, (T, H, W): the log odds, from `flow` alone, that a pixel belongs to an object.

    The `camera` is returned too. If it has parallax, that is estimated again.

    Args:
        foreground: the current q.
        drift: λ, which is how far the background's flow may depart from the camera's.
        is_initial: whether q is only a prior, from which no object's speed can be estimated.
    """
    odds = np.empty(foreground.shape, np.float32)
    parallax = None if camera.parallax is None else np.empty_like(camera.parallax)
    for time, q in enumerate(foreground):
        vectors = _compute_residual_flow(flow, camera, time, q, drift)
        squared = compute_squared_norm(vectors) + CONFIG.flow_sigma**2
        observability = _measure_observability(vectors, squared, flow.structure_tensors[time])
        weights = compute_background_weight(q) * observability
        variance: np.ndarray | float = estimate_variance(squared, (1 - q) * observability)
        if drift:  # the variance is local, since water and leaves move more than walls
            log_ratios = np.log(squared / variance)[..., None]
            variance = variance * np.exp(drift * _average_locally(log_ratios, weights))
        residuals = Residuals(vectors, squared, observability, weights, q, is_initial)
        if parallax is None:
            own = compute_student_t_pdf(squared, residuals.estimate_speed(squared, variance), 2)
            ratio = own / compute_student_t_pdf(squared, variance, 2)
        else:
            ratio, parallax[time] = compare_with_parallax(residuals, variance)
        # A point of an object may be at rest, and then it moves as the background does.
        floor = CONFIG.min_outlier_fraction
        odds[time] = observability * np.log(floor + (1 - floor) * ratio)
    return CONFIG.flow_weight * _pool_along_paths(odds, flow), replace(camera, parallax=parallax)


def measure_transverse_fraction(flow: Flow, camera: Camera, foreground: np.ndarray) -> float:
    """How much of the `foreground`'s squared residual flow is across the epipolar lines."""
    total, count = 0.0, float(CONFIG.min_area * len(foreground))
    for time, q in enumerate(foreground):
        vectors = _compute_residual_flow(flow, camera, time, q, 0)
        squared = compute_squared_norm(vectors) + CONFIG.flow_sigma**2
        x, y = estimate_epipolar_directions(vectors, 1 - q, estimate_variance(squared, 1 - q))
        total += np.vdot(q, (vectors[..., 1] * x - vectors[..., 0] * y) ** 2 / squared)
        count += q.sum()
    return total / count


def _compute_residual_flow(
    flow: Flow, camera: Camera, time: int, foreground: np.ndarray, drift: float
) -> np.ndarray:
    """(H, W, 2): the forward flow of frame `time`, less that of the background around it."""
    errors, weights = [], compute_background_weight(foreground)
    for step in 1, -1:
        if (pair := (time, time + step)) in flow.vectors:
            error = step * (flow.vectors[pair] - camera.predict_flow(pair, camera.shape))
            errors.append(error - drift * _average_locally(error, weights) if drift else error)
    # A point that is about to be occluded has no forward flow, but it has a backward one.
    is_smaller = compute_squared_norm(errors[0]) < compute_squared_norm(errors[-1])
    return cv2.copyTo(errors[0], is_smaller.view(np.uint8), errors[-1])


def _average_locally(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean of `values` (H, W, K) nearby, with `weights`. It shrinks to 0 where they are 0."""
    radius = CONFIG.context_radius * weights.size**0.5
    *sums, total = cv2.split(blur_image(premultiply_alpha(values, weights), radius))
    return cv2.merge([x / (total + CONFIG.min_cover) for x in sums])


def _measure_observability(
    vectors: np.ndarray, squared: np.ndarray, structure_tensor: list[np.ndarray]
) -> np.ndarray:
    """From 0 to 1. Motion along an edge, or without texture, is unobservable."""
    (x, y), (xx, xy, yy) = cv2.split(vectors), structure_tensor
    energy = x * x * xx + 2 * x * y * xy + y * y * yy + CONFIG.flow_sigma**2 * (xx + yy) / 2
    return energy / (energy + (2 * CONFIG.noise_sigma) ** 2 * squared)


def _pool_along_paths(odds: np.ndarray, flow: Flow) -> np.ndarray:
    """Pool the log `odds` along each pixel's path, so that a limb at rest keeps its evidence."""
    grid, ones = get_pixel_grid(odds.shape[1:]), np.ones_like(odds[0])

    def advance(sums: np.ndarray, time: int, other: int) -> np.ndarray:
        """`sums` has two channels: the log odds, and the count of frames behind them."""
        sums = remap_image(sums + cv2.merge([odds[other], ones]), grid + flow.vectors[time, other])
        return multiply_channels(sums, (1 - CONFIG.path_decay) * flow.confidence[time, other])

    sums = scan_bidirectionally(len(odds), np.zeros_like(grid), advance)
    return (odds + sums[..., 0]) / (1 + sums[..., 1]) ** (1 - CONFIG.path_exponent)


def propagate_foreground(foreground: np.ndarray, flow: Flow) -> np.ndarray:
    """The maximum of q along each pixel's path, so that an object which stops stays marked."""
    grid = get_pixel_grid(foreground.shape[1:])

    def advance(maximum: np.ndarray, time: int, other: int) -> np.ndarray:
        maximum = np.maximum(maximum, foreground[other])
        continuity = np.minimum(flow.confidence[time, other] / (1 - 2 * CONFIG.path_decay), 1)
        return remap_image(maximum, grid + flow.vectors[time, other]) * continuity

    zeros = np.zeros_like(foreground[0])
    return np.maximum(foreground, scan_bidirectionally(len(foreground), zeros, advance, np.maximum))
