"""Affine poses, and robust Lucas-Kanade alignment of a template to an image.

An affine pose has six parameters: the row and column of the template's origin in the image, its
rotation in degrees, the logarithm of its scale, and two shears.
"""

import numpy as np

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.filters import compute_gradients, estimate_variance
from tmgbook.imaging.warp import build_pose_matrices, warp_image

POSE_LIMITS = np.array([np.inf, np.inf, np.inf, np.log(4), 0.3, 0.3])  # on absolute values
MAX_POINTS = 3000  # larger templates are subsampled
MIN_SIGMAS = (0.02, 0.2)  # of the residuals of an intensity channel, and of a mask channel
CORRELATION_AREA = 3  # residuals are correlated, so this many pixels count as one


def build_affine_matrices(origin: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The matrices (..., 3, 3) from a template's points to an image's, for `poses` (..., 6)."""
    scale, aspect, shear = np.exp(poses[..., 3]), poses[..., 4], poses[..., 5]
    entries = np.stack([1 + aspect, shear, shear, 1 - aspect], axis=-1) * scale[..., None]
    return build_pose_matrices(origin, poses, entries.reshape(*scale.shape, 2, 2))


def align_template(
    template: np.ndarray,
    weights: np.ndarray,
    origin: np.ndarray,
    image: np.ndarray,
    pose: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    step_count: int = 2,
) -> np.ndarray:
    """Refine `pose` by `step_count` Gauss-Newton steps on the Geman-McClure loss e² / (v + e²).

    The Jacobian uses the template's gradients for the image's, so they are computed once.

    Args:
        template, weights: (h, w, K), intensity and optionally a mask, and each value's weight.
        origin: the point of the template that the pose positions.
        image: (H, W, K + 1). The last channel is the weight of each pixel.
        prior: the mean and the standard deviation of each parameter of the pose.
    """
    stride = max(1, round((template[..., 0].size / MAX_POINTS) ** 0.5))

    def subsample(values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values[::stride, ::stride], 2, 0)

    by_row, by_column = map(subsample, compute_gradients(template))
    rows, columns = np.ogrid[: template.shape[0] : stride, : template.shape[1] : stride]
    rows, columns = rows.astype(np.float32), columns.astype(np.float32)
    # The derivative of each value of the template by each entry of an affine matrix.
    terms = [by_row * rows, by_row * columns, by_row]
    terms += [by_column * rows, by_column * columns, by_column]
    by_entry, expected, weights = (
        np.reshape(terms, (6, -1)),
        subsample(template),
        subsample(weights),
    )
    floors = np.square(MIN_SIGMAS[: len(expected)], dtype=np.float32)[:, None, None]
    (mean, sigmas), delta = prior, 1e-4
    for _ in range(step_count):
        poses = np.vstack([pose, pose + delta * np.eye(6)])
        matrix, *perturbed = build_affine_matrices(origin, poses)
        inverse = np.linalg.inv(matrix)
        # The derivative of each entry by each parameter of the pose.
        jacobian = ((inverse @ perturbed - np.eye(3)) / delta)[:, :2].reshape(6, 6)
        warped = subsample(warp_image(image, inverse, get_full_box(template.shape)))
        errors, counts = warped[:-1] - expected, weights * warped[-1] ** 4
        squared = errors**2 + floors
        scales = [*map(estimate_variance, squared, counts, strict=True)]
        variances = np.array(scales, np.float32).reshape(-1, 1, 1)
        precisions = counts * variances / (variances + squared) ** 2
        weighted = by_entry * (precisions.ravel() * (4 * stride**2 / CORRELATION_AREA))
        hessian = jacobian @ (weighted @ by_entry.T) @ jacobian.T + np.diag(sigmas**-2.0)
        gradient = jacobian @ (weighted @ errors.ravel()) + (pose - mean) / sigmas**2
        pose = (pose - np.linalg.solve(hessian, gradient)).clip(-POSE_LIMITS, POSE_LIMITS)
    return pose
