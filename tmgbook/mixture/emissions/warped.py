"""Any transformation at any size, with the latent noise added after the warp.

The image is x = Γ(μ + Λy) + noise of variance Γφ + ψ. Its pixels are independent given the factors,
so the cost is linear in N. For a diagonal set this is the paper's model.

EM stays exact if each pixel reads its own noisy copy of a latent pixel, with a variance inversely
proportional to its weight. The M-step then averages over the copies as well as over the images.
"""

from itertools import product

import numpy as np

from tmgbook.mixture.emissions.gaussians import Gradients, LowRankGaussians
from tmgbook.mixture.model import Data, Parameters, Statistics, split_rows
from tmgbook.parallel import parallel_map

MAX_ENTRIES = 200_000_000  # C L N K, the stored directions: 1.6 GB
BLOCK_SIZE = 1_000_000  # images x L x K in one job, to fit in the CPU cache


def check_size(n_pairs: int, n_values: int, n_factors: int) -> None:
    if (size := n_pairs * n_values * max(n_factors, 1)) > MAX_ENTRIES:
        raise ValueError(
            f"Clusters x transformations x pixels x factors is limited to {MAX_ENTRIES:,}; got "
            f"{size:,}. Lower n_factors or n_clusters, or use fewer transformations or pixels."
        )


class WarpEmissions:
    def __init__(self, data: Data, parameters: Parameters) -> None:
        self.data, self.parameters = data, parameters
        self.gaussians = parallel_map(self._warp_cluster, range(len(parameters.weights)))

    def _warp_cluster(self, cluster: int) -> LowRankGaussians:
        """The Gaussian of `cluster` under each transformation, minus the mean image."""
        model, operator, dtype = self.parameters, self.data.operator, self.data.pixels.dtype
        shape = operator.n_transforms, self.data.pixels.shape[1]
        latent = np.column_stack([model.means[cluster], model.loadings[cluster]])
        warped = (operator.gammas.stacked @ latent).reshape(*shape, -1)
        variance = (operator.variance_map @ model.variances[cluster]).reshape(shape)
        variance += model.noise_variance
        mean = warped[..., 0] + model.fixed_pattern - self.data.centre
        moments = mean, variance, warped[..., 1:].mT
        return LowRankGaussians(*(np.ascontiguousarray(moment, dtype) for moment in moments))

    def densities_of(self, pixels: np.ndarray) -> np.ndarray:
        features = self.data.features_of(pixels)
        scores = np.empty((len(pixels), *self.parameters.log_prior.shape), features.dtype)

        def score_block(job: tuple[int, slice]) -> None:
            cluster, rows = job
            gaussians = self.gaussians[cluster]
            projections = _project_images(gaussians, features[rows])
            diagonal = features[rows] @ gaussians.coefficients.T + gaussians.constants
            squared_norms = np.einsum("tlk,tlk->tl", projections, projections)
            scores[rows, cluster] = diagonal + squared_norms / 2

        blocks = split_rows(len(pixels), BLOCK_SIZE // (self.gaussians[0].offsets.size + 1))
        parallel_map(score_block, product(range(len(self.gaussians)), blocks))
        return scores.reshape(len(pixels), -1)

    def compute_statistics(self, posterior: np.ndarray) -> Statistics:
        operator, n_values = self.data.operator, self.data.pixels.shape[1]
        adjoint = operator.gammas.stacked.T

        def sum_cluster(gaussians: LowRankGaussians, weights: np.ndarray) -> list[np.ndarray]:
            is_member = weights.any(axis=1)
            features, weights = self.data.features[is_member], weights[is_member]
            projections = _project_images(gaussians, features) * weights[:, :, None]
            cross = np.tensordot(projections, features[:, n_values:], (0, 0))
            sums = weights.sum(axis=0), weights.T @ features, projections.sum(axis=0), cross
            mean_gradient, variance_gradient, loading_gradient = gaussians.compute_gradients(*sums)
            return [
                adjoint @ mean_gradient.ravel(),
                operator.variance_map.T @ variance_gradient.ravel(),
                adjoint @ loading_gradient.mT.reshape(adjoint.shape[1], loading_gradient.shape[1]),
                variance_gradient.sum(axis=0),
            ]

        sums = parallel_map(sum_cluster, self.gaussians, np.hsplit(posterior, len(self.gaussians)))
        mean, variance, loadings, noise_variance = map(np.array, zip(*sums, strict=True))
        gradients = Gradients(mean, variance, loadings, noise_variance.sum(axis=0))
        counts = posterior.sum(axis=0).reshape(len(mean), -1)
        return gradients.to_statistics(self.parameters, counts, operator.max_fan_out)


def _project_images(gaussians: LowRankGaussians, features: np.ndarray) -> np.ndarray:
    """a = D'(x - m), (T, L, K)."""
    n_values = gaussians.mean.shape[1]
    projections = features[:, n_values:] @ gaussians.directions.reshape(-1, n_values).T
    projections -= gaussians.offsets.ravel()
    return projections.reshape(len(features), *gaussians.offsets.shape)
