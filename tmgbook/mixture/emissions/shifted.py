"""The paper's main case: each pixel copies one latent pixel, as under a shift, with no factors.

A pair (c, l) is then a diagonal Gaussian with mean m = Γμ and variance v = Γφ + ψ. Its log-density
is linear in [x², x], so one matrix product scores every image against every pair.
"""

import numpy as np
from scipy import sparse

from tmgbook.mixture.emissions.gaussians import Gradients, compute_coefficients
from tmgbook.mixture.model import PRUNING_MARGIN, Data, Parameters, Statistics
from tmgbook.parallel import parallel_map

MIN_PRUNING_SIZE = 100_000  # pairs x pixels; below it, pruning costs more than it saves
BLOCK_SIZE = 400_000  # pairs x pixels in one thread's job
MAX_SPARSE_DENSITY = 0.025  # the nonzero fraction below which dot products beat a matrix product


class ShiftEmissions:
    def __init__(self, data: Data, parameters: Parameters) -> None:
        self.data, self.parameters = data, parameters
        self.pairs = np.arange(len(parameters.weights) * data.operator.n_transforms)

    def densities_of(self, pixels: np.ndarray) -> np.ndarray:
        return self._score_pairs(self.data.features_of(pixels))[0]

    def compute_statistics(self, posterior: np.ndarray) -> Statistics:
        model = self.parameters

        def sum_block(pairs: np.ndarray) -> list[np.ndarray]:
            weights = posterior.T[pairs]
            counts = weights.sum(axis=1, keepdims=True)
            if np.count_nonzero(mask := weights > 0) < 4 * MAX_SPARSE_DENSITY * weights.size:
                weights = sparse.csr_array((weights[mask], _find_nonzero(mask)), weights.shape)
            squares, values = np.hsplit(weights @ self.data.features, 2)  # the sums of x² and of x
            sources, mean, variance = self._gather_moments(pairs, posterior.dtype)
            residuals = values - counts * mean  # of x - m
            squares = squares - mean * (values + residuals)  # of (x - m)²
            # Σ is diagonal, so the u and G of `Gradients` are elementwise, and Γ' scatters them.
            gradients = residuals / variance, (squares / variance - counts) / variance
            latent = [np.bincount(sources.ravel(), x.ravel(), model.means.size) for x in gradients]
            return [*np.reshape(latent, (2, *model.means.shape)), gradients[1].sum(axis=0)]

        counts = posterior.sum(axis=0).reshape(len(model.means), -1)
        sums = parallel_map(sum_block, self._split_pairs(np.flatnonzero(counts)))
        mean, variance, noise = (np.sum(x, axis=0) for x in zip(*sums, strict=True))
        return Gradients(mean, variance, model.loadings, noise).to_statistics(model, counts)

    def compute_pruned_densities(self) -> np.ndarray:
        """`densities_of(data.pixels)`, with -inf where the posterior is negligible.

        A float32 product finds the candidate pairs, and only those are scored in float64.
        """
        features, size = self.data.features, self.pairs.size * self.data.centre.size
        if features.dtype == np.float32 or size < MIN_PRUNING_SIZE:
            return self.densities_of(self.data.pixels)
        is_candidate = self.find_candidates()
        scores = np.full_like(is_candidate, -np.inf, dtype=float)

        def rescore_block(pairs: np.ndarray) -> None:
            coefficients, constants = self._compute_coefficients(pairs, features.dtype)
            rows, images = _find_nonzero(is_candidate.T[pairs])
            if len(rows) > MAX_SPARSE_DENSITY * len(pairs) * len(features):
                scores[:, pairs] = features @ coefficients.T + constants
                return
            entries = zip(images.tolist(), rows.tolist(), strict=True)
            products = [features[image].dot(coefficients[row]) for image, row in entries]
            scores[images, pairs[rows]] = products + constants[rows]

        parallel_map(rescore_block, self._split_pairs(np.flatnonzero(is_candidate.any(axis=0))))
        return scores

    def find_candidates(self) -> np.ndarray:
        """A mask of the pairs that may be within `PRUNING_MARGIN` of an image's best, (T, C L)."""
        with np.errstate(all="ignore"):  # an overflow gives NaN, which counts as a candidate
            features, feature_norms = self.data.rough_features
            scores, coefficient_norms = self._score_pairs(features)
            scores += self.parameters.log_prior.ravel().astype(np.float32)
            # The round-off of a dot product of n terms is at most n eps |a| |b|.
            relative_error = features.shape[1] * np.finfo(np.float32).epsneg
            error = np.outer(relative_error * coefficient_norms, feature_norms).T
            threshold = (scores - error).max(axis=1, keepdims=True) - PRUNING_MARGIN - 1
            return ~(scores + error < threshold)

    def _score_pairs(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every log-density in the dtype of `features`, and each pair's coefficient norm."""
        scores = np.empty((self.pairs.size, len(features)), features.dtype)
        norms = np.empty(self.pairs.size, features.dtype)

        def score_block(pairs: np.ndarray) -> None:
            with np.errstate(all="ignore"):  # as in `find_candidates`
                coefficients, constants = self._compute_coefficients(pairs, features.dtype)
                block = np.matmul(coefficients, features.T, out=scores[pairs[0] : pairs[-1] + 1])
                block += constants[:, None]
                norms[pairs] = np.sqrt(np.vecdot(coefficients, coefficients))

        parallel_map(score_block, self._split_pairs(self.pairs))
        return scores.T, norms

    def _compute_coefficients(self, pairs: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, ...]:
        _, mean, variance = self._gather_moments(pairs, dtype)
        return compute_coefficients(mean, variance)

    def _gather_moments(self, pairs: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, ...]:
        """Flat indices into a (C, M) array, Γμ minus the mean image, and v: each (pairs, N)."""
        operator, centre = self.data.operator, self.data.centre - self.parameters.fixed_pattern
        assert operator.sources is not None
        clusters, transform_indices = np.divmod(pairs, operator.n_transforms)
        sources = operator.sources[transform_indices]
        sources += clusters[:, None] * operator.latent_size
        offset = centre.mean()  # subtracted before the cast, so that float32 keeps the detail
        mean = (self.parameters.means - offset).astype(dtype).take(sources)
        mean -= (centre - offset).astype(dtype)
        variance = self.parameters.variances.astype(dtype).take(sources)
        variance += self.parameters.noise_variance.astype(dtype)
        return sources, mean, variance

    def _split_pairs(self, pairs: np.ndarray) -> list[np.ndarray]:
        """Split `pairs` into an even number of blocks, to balance threads, or into one if few."""
        size = len(pairs) * self.data.pixels.shape[1]
        n_blocks = 2 * -(-size // (2 * BLOCK_SIZE)) if size > MIN_PRUNING_SIZE else 1
        return np.array_split(pairs, min(len(pairs), n_blocks))


def _find_nonzero(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`mask.nonzero()`, which is several times slower on two axes than on one."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])
