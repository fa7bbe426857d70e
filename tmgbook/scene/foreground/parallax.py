"""The epipolar constraint: what the depth of a static point can do to its flow.

Once the flow of a plane is subtracted, a static point off that plane moves along the line that
joins it to the epipole. Only its speed along that line depends on its depth.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from tmgbook.imaging.filters import EPSILON, estimate_variance
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_student_t_pdf
from tmgbook.scene.foreground.camera import get_quadratic_basis

SAMPLES = np.s_[1::3, 1::3]  # the pixels that estimates use


@dataclass(frozen=True, eq=False)
class Residuals:
    """One frame's flow, less that of a plane. Maps are (H, W)."""

    vectors: np.ndarray  # (H, W, 2), as (x, y)
    squared: np.ndarray  # their squared norms, plus the noise
    observability: np.ndarray
    background_weights: np.ndarray
    foreground: np.ndarray  # q
    is_initial: bool  # whether q is only a prior

    def estimate_speed(self, squared: np.ndarray, minimum: np.ndarray | float) -> np.ndarray:
        """v of the objects, from the `squared` residuals, and at least `minimum`."""
        if self.is_initial:
            variance = np.quantile(
                (squared * self.observability)[SAMPLES], 1 - CONFIG.moving_fraction
            )
        else:
            variance = estimate_variance(squared, self.foreground * self.observability)
        return np.maximum(np.float32(variance), minimum)


def compare_with_parallax(
    residuals: Residuals, variance: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The objects' density of the `residuals` over the background's, and the expected parallax.

    A static point is on the plane, or with a learned probability it is at another depth.
    It then moves as fast as an object along the epipolar line, so only its motion across that line
    is evidence. `variance` is v of the background's residuals, parallax included.
    """
    weights, noise = residuals.background_weights, CONFIG.flow_sigma**2 / 2
    overall = estimate_variance(residuals.squared, weights)
    x, y = estimate_epipolar_directions(residuals.vectors, weights, overall)
    u, v = cv2.split(residuals.vectors)
    along = u * x + v * y
    squared_along, squared_across = along**2 + noise, (v * x - u * y) ** 2 + noise
    # In one dimension, the geometric mean of the squares is about a third of v.
    variance = variance * min(1, 3 * estimate_variance(squared_across, weights) / overall)

    speed = residuals.estimate_speed(residuals.squared, variance)
    speed_across = residuals.estimate_speed(
        squared_across * (1 if residuals.is_initial else 3), variance
    )
    along_pdf = compute_student_t_pdf(squared_along, speed, 1)
    on_plane = compute_student_t_pdf(residuals.squared, variance, 2)
    off_plane = compute_student_t_pdf(squared_across, variance, 1) * along_pdf

    prior = 0.3  # of being off the plane. It is learned by EM.
    off, on, counts = (z[SAMPLES] for z in (off_plane, on_plane, weights))
    for _ in range(5):
        responsibility = prior * off / (prior * off + (1 - prior) * on)
        prior = float(np.vdot(counts, responsibility) / (counts.sum() + 1))

    static = (1 - prior) * on_plane + prior * off_plane
    own = (1 - prior) * compute_student_t_pdf(residuals.squared, speed, 2)
    own += prior * along_pdf * compute_student_t_pdf(squared_across, speed_across, 1)
    length = along * (1 - residuals.foreground) * prior * off_plane / static
    return own / static, cv2.merge([length * x, length * y])


def estimate_epipolar_directions(
    residuals: np.ndarray, weights: np.ndarray, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The unit vector (x, y) of the epipolar line at each pixel, by IRLS.

    Args:
        residuals: (H, W, 2), the flow less that of the plane.
        weights: (H, W), the probability that each pixel is static.
        variance: v of the residuals, which sets the scale of an outlier.
    """
    x, y = get_quadratic_basis(weights.shape)[1:3]
    x, y = 2 * x, 2 * y * (weights.shape[0] / weights.shape[1])
    u, v = np.moveaxis(residuals[SAMPLES], 2, 0)
    # The cross product of a residual with the direction to the epipole is linear in the epipole.
    design = np.reshape([v, -u, u * y[SAMPLES] - v * x[SAMPLES]], (3, -1))
    prior = (weights[SAMPLES] / (u * u + v * v + 4 * variance)).ravel()
    errors = np.zeros_like(prior)
    for _ in range(3):
        weighted = design * (prior / (1 + errors**2 / (2 * variance)))
        epipole = np.linalg.eigh(weighted @ design.T).eigenvectors[:, 0]
        errors = epipole @ design
    x, y = epipole[0] - epipole[2] * x, epipole[1] - epipole[2] * y
    length = cv2.magnitude(x, y) + EPSILON
    return x / length, y / length
