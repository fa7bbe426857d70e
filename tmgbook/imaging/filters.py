"""Filters and per-pixel arithmetic, in the forms that OpenCV computes faster than NumPy."""

import cv2
import numpy as np

from tmgbook.imaging.warp import resize_image

EPSILON = 1e-6  # keeps a ratio finite where its weights are 0


def compute_squared_norm(image: np.ndarray) -> np.ndarray:
    """The sum of squares over the channels of `image`."""
    return cv2.transform(image * image, np.ones((1, image.shape[2])))


def multiply_channels(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Every channel of `image` times `weights`, (height, width)."""
    result = cv2.merge([weights] * image.shape[2]).reshape(image.shape)
    result *= image
    return result


def premultiply_alpha(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The channels of `image` times `alpha`, then `alpha`: the terms of a weighted mean."""
    return cv2.merge([multiply_channels(image, alpha), alpha])


def unpremultiply_alpha(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and the total weight, from a sum of premultiplied images."""
    *channels, alpha = cv2.split(sums)
    scale = 1 / (alpha + EPSILON)
    return np.atleast_3d(cv2.merge([channel * scale for channel in channels])), alpha


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur. It runs on a downsampled copy, so its cost does not grow with `sigma`."""
    height, width = image.shape[:2]
    factor = max(1, int(sigma / 1.5))
    small = resize_image(image, (-(-height // factor), -(-width // factor)))
    small = cv2.GaussianBlur(small, (0, 0), sigma / factor).reshape(small.shape)
    return resize_image(small, (height, width))


def sharpen_image(image: np.ndarray, matrix: np.ndarray, strength: float = 1.5) -> np.ndarray:
    """Compensate for the blur of a bilinear warp by `matrix` and back, `strength` times over."""
    height, width = image.shape[:2]
    fractions = matrix[:2] @ [[0, height // 2, height], [0, width, width // 2], [1, 1, 1]] % 1
    variance = float(np.mean(fractions * (1 - fractions)))  # of each warp's blur
    # The inverse of a blur 1 - v L is 1 + v L + (v L)² + ...; `strength` stands in for the tail.
    laplacian = cv2.Laplacian(image, -1, scale=strength * variance, borderType=cv2.BORDER_REPLICATE)
    return image - laplacian.reshape(image.shape)


def compute_gradients(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Sobel derivatives of `image` along the row axis and along the column axis."""
    by_row, by_column = (cv2.Sobel(image, -1, x, 1 - x, scale=1 / 8) for x in (0, 1))
    return by_row.reshape(image.shape), by_column.reshape(image.shape)


def estimate_sigma(residuals: np.ndarray, min_sigma: float) -> float:
    """σ of a zero-mean Gaussian from the median absolute residual, and at least `min_sigma`."""
    if not residuals.size:
        return min_sigma
    return max(1.483 * float(np.median(np.abs(residuals))), min_sigma)


def estimate_variance(squared: np.ndarray, weights: np.ndarray) -> float:
    """A robust scale for residuals: the geometric mean of `squared` ones, with `weights`.

    It needs no iteration, and outliers hardly move it. It is not a maximum-likelihood estimate.
    """
    weights = weights + EPSILON
    return float(np.exp(np.vdot(weights, np.log(squared)) / weights.sum()))


def find_edge(region: np.ndarray) -> np.ndarray:
    """The pixels on either side of a boolean `region`'s boundary."""
    return cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
