"""The paper's model for a set that interpolates, on small images.

Neighbouring pixels then share latent pixels, so Σ = Γ(ΛΛ' + Φ)Γ' + Ψ is banded at best and its
inverse is dense, contrary to section 2.1 of the paper. It is block diagonal if the pixels form
G independent groups of n, as rows do under a horizontal shear. Otherwise they are one group.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tmgbook.mixture.emissions.gaussians import Gradients
from tmgbook.mixture.model import Data, Parameters, Statistics, split_rows
from tmgbook.mixture.operator import Operator

MAX_VALUES = 1024  # N
MAX_ENTRIES = 200_000_000  # C L N², the stored inverses: 1.6 GB
BLOCK_SIZE = 2_000_000  # images x G n² products held at a time


def check_size(n_pairs: int, n_values: int) -> None:
    if (size := n_pairs * n_values**2) > MAX_ENTRIES or n_values > MAX_VALUES:
        raise ValueError(
            "These transformations mix or repeat pixels, so the paper's model needs a dense "
            f"covariance for each cluster and transformation. The limits are {MAX_VALUES} values "
            f"per image and {MAX_ENTRIES:,} entries; got {n_values} and {size:,}. "
            'Use refine=True or interpolation="permutation", or downscale the images.'
        )


@dataclass(frozen=True, eq=False)
class BlockLayout:
    groups: np.ndarray  # the pixel indices, (G, n)
    band_indices: np.ndarray  # the flat indices into (G, n, n) at which any ΓΦΓ' is nonzero, (B,)
    band_map: sparse.csr_array  # the map from Φ to those entries, stacked over l, (L B, M)


@lru_cache(maxsize=4)
def compute_layout(operator: Operator, has_factors: bool) -> BlockLayout:
    """Group the pixels that `operator` couples. If `has_factors`, all pixels are coupled."""
    gammas = list(operator.gammas)
    incidence = sparse.hstack([abs(gamma) for gamma in gammas])
    adjacency = incidence @ incidence.T
    labels = connected_components(adjacency)[1]
    n_groups = 1 if has_factors or np.ptp(np.bincount(labels)) else labels.max() + 1
    groups = np.argsort(labels, kind="stable").reshape(n_groups, -1)
    rows, columns = adjacency.nonzero()
    ranks, group_size = np.argsort(groups, axis=None), groups.shape[1]
    band_map = sparse.vstack([gamma[rows] * gamma[columns] for gamma in gammas], "csr")
    return BlockLayout(groups, ranks[rows] * group_size + ranks[columns] % group_size, band_map)


class BlockEmissions:
    """The outer products xx' within each group replace a diagonal Gaussian's x²."""

    def __init__(self, data: Data, parameters: Parameters) -> None:
        self.data, self.parameters = data, parameters
        self.layout = layout = compute_layout(data.operator, bool(parameters.loadings.shape[2]))
        n_pairs, (n_groups, group_size) = parameters.log_prior.size, layout.groups.shape
        self.means = self._apply_gammas(parameters.means[:, :, None])
        self.means -= (data.centre - parameters.fixed_pattern)[layout.groups, None]
        self.loadings = self._apply_gammas(parameters.loadings)
        covariances = self.loadings @ self.loadings.mT  # (C L, G, n, n)
        band = (layout.band_map @ parameters.variances.T).T.reshape(n_pairs, -1)
        covariances.reshape(n_pairs, -1)[:, layout.band_indices] += band
        diagonals = covariances.reshape(n_pairs, n_groups, -1)[:, :, :: group_size + 1]
        diagonals += parameters.noise_variance[layout.groups]
        roots = np.linalg.cholesky(covariances).diagonal(axis1=2, axis2=3)
        self.log_normalizers = np.log(roots * np.sqrt(2 * np.pi)).sum(axis=(1, 2))
        self.precisions = np.linalg.inv(covariances)

    def densities_of(self, pixels: np.ndarray) -> np.ndarray:
        linear = (self.precisions @ self.means).reshape(len(self.means), -1)
        quadratic = self.precisions.reshape(len(linear), -1)
        constants = self.log_normalizers + np.vecdot(linear, self.means.reshape(linear.shape)) / 2
        blocks = self._iterate_features(pixels)
        scores = [values @ linear.T - squares @ quadratic.T / 2 for _, squares, values in blocks]
        return np.vstack(scores) - constants

    def compute_statistics(self, posterior: np.ndarray) -> Statistics:
        precisions, mean, layout = self.precisions, self.means, self.layout
        total, scatter = np.zeros_like(mean), np.zeros_like(precisions)
        for rows, squares, values in self._iterate_features(self.data.pixels):
            total += (posterior[rows].T @ values).reshape(total.shape)
            scatter += (posterior[rows].T @ squares).reshape(scatter.shape)
        counts = posterior.sum(axis=0)[:, None, None, None]
        residuals = total - counts * mean  # of x - m
        scatter -= total * mean.mT + mean * residuals.mT  # of (x - m)(x - m)'
        scatter = precisions @ scatter @ precisions - counts * precisions  # of G
        shape = self.parameters.log_prior.shape
        band = scatter.reshape(*shape, -1)[:, :, layout.band_indices]
        gradients = Gradients(
            self._apply_adjoints(precisions @ residuals)[:, :, 0],
            band.reshape(shape[0], -1) @ layout.band_map,
            self._apply_adjoints(scatter @ self.loadings),
            np.einsum("pgnn->gn", scatter).ravel()[np.argsort(layout.groups, axis=None)],
        )
        return gradients.to_statistics(self.parameters, counts.reshape(shape))

    def _iterate_features(self, pixels: np.ndarray) -> Iterator[tuple]:
        """For each block of centred images, yield its rows, xx' within each group, and x."""
        for rows in split_rows(len(pixels), max(32, BLOCK_SIZE // self.precisions[0].size)):
            values = (pixels[rows] - self.data.centre)[:, self.layout.groups]
            squares = values[..., None] * values[..., None, :]
            yield rows, squares.reshape(len(values), -1), values.reshape(len(values), -1)

    def _apply_gammas(self, latent: np.ndarray) -> np.ndarray:
        """Γ times each column of `latent`: from (C, M, K) to (C L, G, n, K)."""
        warped = np.array([self.data.operator.gammas.stacked @ columns for columns in latent])
        shape = self.parameters.log_prior.size, self.layout.groups.size, latent.shape[2]
        return warped.reshape(shape)[:, self.layout.groups]

    def _apply_adjoints(self, observed: np.ndarray) -> np.ndarray:
        """Γ' times each column of `observed`, summed over l: from (C L, G, n, K) to (C, M, K)."""
        stacked, groups = self.data.operator.gammas.stacked, self.layout.groups
        pixels = np.empty((len(observed), groups.size, observed.shape[3]))
        pixels[:, groups] = observed
        shape = len(self.parameters.means), stacked.shape[0], observed.shape[3]
        return np.array([stacked.T @ columns for columns in pixels.reshape(shape)])
