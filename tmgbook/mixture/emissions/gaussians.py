"""Gaussians of covariance Σ = V + BB', with V diagonal, and the expectations that follow from Σ.

Woodbury's identity gives Σ⁻¹ = V⁻¹ - DD', with D = V⁻¹B R⁻ᵀ and R the Cholesky factor of
I + B'V⁻¹B, which is only K x K. So an image enters through x², x and K projections a = D'(x - m).
"""

from dataclasses import dataclass

import numpy as np

from tmgbook.mixture.model import Parameters, Statistics


def compute_coefficients(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """w and b for which log N(x; `mean`, `variance`) = [x², x] · w + b. w is [-1/2v, m/v]."""
    n_gaussians, n_values = mean.shape
    coefficients = np.empty((n_gaussians, 2, n_values), mean.dtype)
    np.divide(-0.5, variance, out=coefficients[:, 0])
    np.divide(mean, variance, out=coefficients[:, 1])
    constants = np.log(variance).sum(axis=1) + np.vecdot(mean, coefficients[:, 1])
    constants += n_values * float(np.log(2 * np.pi))
    return coefficients.reshape(n_gaussians, -1), -0.5 * constants


class LowRankGaussians:
    """P Gaussians. `mean` m and `variance` v are (P, N), and `loadings` B' are (P, K, N)."""

    def __init__(self, mean: np.ndarray, variance: np.ndarray, loadings: np.ndarray) -> None:
        self.mean, self.variance = mean, variance
        self.identity = np.eye(loadings.shape[1], dtype=mean.dtype)
        scaled = loadings / variance[:, None]
        self.inverse_root = np.linalg.inv(np.linalg.cholesky(self.identity + scaled @ loadings.mT))
        self.directions = self.inverse_root @ scaled  # D', (P, K, N)
        self.offsets = np.vecdot(self.directions, mean[:, None])  # D'm, (P, K)
        # The log-density is [x², x] · coefficients + constant + |a|² / 2.
        self.coefficients, self.constants = compute_coefficients(mean, variance)
        self.constants += np.log(self.inverse_root.diagonal(0, 1, 2)).sum(axis=1)

    def compute_gradients(
        self, counts: np.ndarray, features: np.ndarray, projections: np.ndarray, cross: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sums of u, diag G and (GB)', as `Gradients` defines them, for each Gaussian.

        The arguments are weighted sums: `counts` of 1, (P,); `features` of [x², x], (P, 2N);
        `projections` of a, (P, K); and `cross` of ax', (P, K, N).
        """
        mean, variance, directions = self.mean, self.variance, self.directions
        (squares, values), counts = np.hsplit(features, 2), counts[:, None]
        residuals = values - counts * mean  # of x - m
        squares = squares - mean * (values + residuals)  # of (x - m)²
        cross = cross - projections[:, :, None] * mean[:, None]  # of a(x - m)'
        # Here u = V⁻¹(x - m) - Da.
        mean_gradient = residuals / variance - (projections[:, None] @ directions)[:, 0]
        correction = (cross @ directions.mT + counts[:, None] * self.identity) @ directions
        cross /= variance[:, None]
        correction -= cross
        variance_gradient = (squares / variance - counts) / variance
        variance_gradient += np.einsum("pkn,pkn->pn", correction - cross, directions)
        return mean_gradient, variance_gradient, -self.inverse_root.mT @ correction


@dataclass(frozen=True)
class Gradients:
    """Weighted sums of u = Σ⁻¹ (x - Γμ) and G = uu' - Σ⁻¹, where Σ is the covariance in (5).

    They are the gradients of the log-likelihood, doubled for the two variances.
    """

    mean: np.ndarray  # Γ'u, (C, M)
    variance: np.ndarray  # diag Γ'GΓ, (C, M)
    loadings: np.ndarray  # Γ'GΓΛ, (C, M, K)
    noise_variance: np.ndarray  # diag G, (N,)

    def to_statistics(
        self, model: Parameters, counts: np.ndarray, max_fan_out: tuple[float, float] = (1, 1)
    ) -> Statistics:
        """Each expectation is its prior value under `model`, times `counts`, plus a correction.

        (17) is E[z] = μ + ΦΓ'u, and (15) is Ω = Φ - ΦΓ'Σ⁻¹ΓΦ. Only `warped` sets `max_fan_out`.
        """
        phi, psi, (n_copies, weight) = model.variances, model.noise_variance, max_fan_out
        sizes = counts.sum(axis=1, keepdims=True)
        prior_factors = sizes[:, :, None] * np.eye(model.loadings.shape[2])
        return Statistics(
            counts=counts,
            deviation=phi * self.mean / weight,
            squared_deviation=phi * (sizes + phi * self.variance / n_copies),
            squared_noise=psi * (counts.sum() + psi * self.noise_variance),
            factors=(self.mean[:, None] @ model.loadings)[:, 0],
            squared_factors=prior_factors + model.loadings.mT @ self.loadings,
            deviation_by_factor=(phi / weight)[:, :, None] * self.loadings,
        )
