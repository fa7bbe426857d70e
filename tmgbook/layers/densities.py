"""The robust density of one pixel (Titsias and Williams, sections 2.2 and 2.3).

In this package the channel axis comes first and has length 1 or 3, and intensities are in [0, 1].
"""

from collections.abc import Callable

import numpy as np

UNKNOWN = -4.0  # sentinel for an unobserved background: its Gaussian vanishes on [0, 1], leaving U
EPSILON = 1e-6  # prevents division by zero in weighted means

# U: maps pixels (C, ...) to their densities (...), or to one scalar for all of them.
type Outliers = Callable[[np.ndarray], np.ndarray | float]


def uniform(pixels: np.ndarray) -> float:
    """The paper's outlier density U: uniform on [0, 1], so 1 for any `pixels`."""
    return 1.0


def compute_outlier_density(pixels: np.ndarray, outliers: Outliers) -> np.ndarray:
    """Evaluate and validate U(x) = `outliers(pixels)`. U may depend on colour, not on position."""
    values = np.asarray(outliers(pixels))
    if values.shape not in ((), pixels.shape[1:]):
        raise ValueError(
            f"outliers must return one density for each pixel: shape {pixels.shape[1:]} for pixels "
            f"of shape {pixels.shape}, with channels first; got shape {values.shape}."
        )
    if values.dtype.kind not in "iuf":
        raise ValueError(f"outliers must return real numbers; got dtype {values.dtype}.")
    values = values.astype(np.float32, copy=False)
    if not ((values > 0) & (values < np.inf)).all():
        raise ValueError(
            "outliers must return positive, finite densities for all colours in [0, 1]; got values "
            f"from {values.min():g} to {values.max():g}. Add a small uniform component."
        )
    return values


def compute_squared_error(pixels: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return |x - f|², summed over channels, for x = `pixels` and f = `mean`."""
    error = pixels - mean
    error *= error
    return error[0] if len(error) == 1 else error.sum(axis=0)


def convert_error_to_density(
    squared_error: np.ndarray, sigma: float, alpha: float, channels: int, u: np.ndarray | float
) -> np.ndarray:
    """`compute_density` from a precomputed `squared_error`, |x - f|², over that many `channels`."""
    values = squared_error * float(-0.5 / sigma**2)
    np.maximum(values, -60, out=values)  # avoids subnormal floats, which are slow
    np.exp(values, out=values)
    values *= float(alpha / (2 * np.pi * sigma**2) ** (channels / 2))
    values += (1 - alpha) * u
    return values


def compute_density(
    pixels: np.ndarray, mean: np.ndarray, sigma: float, alpha: float, u: np.ndarray | float = 1
) -> np.ndarray:
    """Return p_b of (3), or p_f: `alpha` N(`pixels`; `mean`, `sigma`²) + (1 - `alpha`) `u`."""
    squared_error = compute_squared_error(pixels, mean)
    return convert_error_to_density(squared_error, sigma, alpha, len(pixels), u)


def inlier_share(density: np.ndarray, alpha: float, outlier: np.ndarray | float = 1) -> np.ndarray:
    """Return r of (5) or (6), from the robust `density`, α = `alpha` and U(x) = `outlier`."""
    return 1 - (1 - alpha) * outlier / density
