"""A set of transformations at one image size, in the forms that EM uses."""

from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from tmgbook.transforms import Gammas, Transforms


class Operator:
    """The matrices Γ_l in `gammas`, and cached tables that apply them all at once."""

    def __init__(self, gammas: Gammas) -> None:
        self.gammas, self.n_transforms = gammas, len(gammas.poses)
        self.image_shape, self.latent_shape = gammas.image_shape, gammas.latent_shape
        self.latent_size, self.cyclic = int(np.prod(gammas.latent_shape)), gammas.cyclic
        self.is_diagonal, self.n_channels = gammas.is_diagonal, int(np.prod(self.image_shape[2:]))
        self._adjoints: dict[int, tuple[sparse.csr_array, np.ndarray]] = {}

    @cached_property
    def median_index(self) -> int:
        """The index of the transformation whose pose is nearest to the median pose."""
        poses = self.gammas.poses
        return int(np.abs(poses - np.median(poses, axis=0)).sum(axis=1).argmin())

    @cached_property
    def sources(self) -> np.ndarray | None:
        """The latent index that each pixel copies, (L, N), or None unless Γ only copies pixels."""
        stacked = self.gammas.stacked
        if not self.is_diagonal or stacked.nnz < stacked.shape[0] or (stacked.data != 1).any():
            return None
        return stacked.indices.astype(np.intp).reshape(self.n_transforms, -1)

    @cached_property
    def variance_map(self) -> sparse.csr_array:
        """`build_variance_map` of each Γ, stacked, (L N, M)."""
        return build_variance_map(self.gammas.stacked)

    @cached_property
    def max_fan_out(self) -> tuple[float, float]:
        """The maximum count, and total weight, of an image's pixels that read one latent pixel."""
        if self.is_diagonal:
            return 1.0, 1.0
        max_count = max_weight = 0.0
        for gamma in map(abs, self.gammas):
            row_sums = gamma.sum(axis=1)
            weights = sparse.diags_array(1 / np.where(row_sums > 0, row_sums, 1)) @ gamma
            max_count = max(max_count, float(np.bincount(weights.indices, minlength=1).max()))
            max_weight = max(max_weight, float(weights.sum(axis=0).max()))
        return max_count, max_weight

    def unwarp_images(self, pixels: np.ndarray, transform_indices: np.ndarray) -> np.ndarray:
        """Map `pixels`, (T, N), to the latent frame, (T, M), inverting their `transform_indices`.

        A latent pixel is the weighted mean of the pixels that read it, or NaN if none does.
        """
        latent = np.full((len(pixels), self.latent_size), np.nan, pixels.dtype)
        if not self.cyclic and self.sources is not None:
            for image, values, index in zip(latent, pixels, transform_indices, strict=True):
                image[self.sources[index]] = values
            return latent
        for index in np.unique(transform_indices).tolist():
            rows = transform_indices == index
            if self.cyclic:
                images = pixels[rows].reshape(-1, *self.image_shape)
                unwarped = np.roll(images, -self.gammas.poses[index], axis=(1, 2))
                latent[rows] = unwarped.reshape(len(unwarped), -1)
            else:
                adjoint, coverage = self._get_adjoint(index)
                latent[rows] = (adjoint @ pixels[rows].T).T / coverage
        return latent

    def _get_adjoint(self, index: int) -> tuple[sparse.csr_array, np.ndarray]:
        """Γ' and Γ'Γ1 of one transformation, cached. The latter is NaN where it would be 0."""
        if index not in self._adjoints:
            adjoint = self.gammas[index].T.tocsr()
            coverage = adjoint @ adjoint.sum(axis=0)
            self._adjoints[index] = adjoint, np.where(coverage > 0, coverage, np.nan)
        return self._adjoints[index]


def build_variance_map(gamma: sparse.csr_array) -> sparse.csr_array:
    """The matrix A for which Aφ is each pixel's variance, if Φ's noise is added after `gamma`.

    A is Γ if Γ interpolates. If Γ is diagonal, A is its elementwise square, as in the paper.
    """
    return sparse.diags_array(abs(gamma).sum(axis=1)) @ abs(gamma)


@lru_cache(maxsize=4)
def get_operator(transforms: Transforms, image_shape: tuple[int, ...]) -> Operator:
    """The `Operator` of `transforms` for `image_shape`, cached: it costs more than an E-step."""
    return Operator(transforms.for_images(image_shape))
