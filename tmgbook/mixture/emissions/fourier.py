"""Every cyclic shift at once, by the fast Fourier transform.

With a scalar Ψ, shifting the model is equivalent to shifting the image back. So each cluster is
one Gaussian in the latent frame, and every dot product with an image becomes a correlation.
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from tmgbook.mixture.emissions.gaussians import Gradients, LowRankGaussians
from tmgbook.mixture.model import Data, Parameters, Statistics, split_rows
from tmgbook.parallel import parallel_map

BLOCK_SIZE = 200_000  # images x N in one thread's job


class FourierEmissions:
    def __init__(self, data: Data, parameters: Parameters) -> None:
        psi = np.full_like(parameters.noise_variance, parameters.noise_variance.mean())
        self.data, self.parameters = data, replace(parameters, noise_variance=psi)
        self.shape, self.block_rows = data.operator.image_shape[:2], BLOCK_SIZE // len(psi)
        self.offset = data.centre.mean()  # a scalar, since a mean image is not shift invariant
        moments = parameters.means - self.offset, parameters.variances + psi, parameters.loadings.mT
        self.gaussians = LowRankGaussians(*(moment.astype(data.pixels.dtype) for moment in moments))
        coefficients = self.gaussians.coefficients.reshape(-1, 2, len(psi))
        self.coefficient_spectra = self._compute_fft(coefficients).conj()
        self.direction_spectra = self._compute_fft(self.gaussians.directions).conj()

    def densities_of(self, pixels: np.ndarray) -> np.ndarray:
        scores = np.empty((len(pixels), len(self.parameters.weights), *self.shape), pixels.dtype)

        def score_block(rows: slice) -> None:
            features = self._compute_features(pixels[rows])
            for cluster, coefficients in enumerate(self.coefficient_spectra):
                diagonal = fft.irfft2((features * coefficients).sum(axis=(1, 2)), self.shape)
                projections = self._project_images(cluster, features)
                scores[rows, cluster] = diagonal + self.gaussians.constants[cluster]
                scores[rows, cluster] += np.square(projections).sum(axis=1) / 2

        parallel_map(score_block, split_rows(len(pixels), self.block_rows))
        return scores.reshape(len(pixels), -1)

    def compute_statistics(self, posterior: np.ndarray) -> Statistics:
        posterior_maps = posterior.reshape(len(posterior), -1, *self.shape)

        def sum_block(rows: slice) -> list[np.ndarray]:
            """Weighted sums over images and shifts of [x², x], a and ax'; x as a spectrum."""
            features = self._compute_features(self.data.pixels[rows])
            feature_sums = np.zeros_like(self.coefficient_spectra)
            projection_sums = np.zeros_like(self.gaussians.offsets)
            cross_sums = np.zeros_like(self.direction_spectra)
            for cluster, weights in enumerate(posterior_maps[rows].swapaxes(0, 1)):
                is_member = weights.any(axis=(1, 2))
                members, weights = features[is_member], weights[is_member, None]
                projections = self._project_images(cluster, members) * weights
                feature_sums[cluster] = _correlate_spectra(members, weights)
                projection_sums[cluster] = projections.sum(axis=(0, 2, 3))
                cross_sums[cluster] = _correlate_spectra(members[:, 1:], projections)
            return [feature_sums, projection_sums, cross_sums]

        sums = parallel_map(sum_block, split_rows(len(posterior), self.block_rows))
        features, projections, cross = (np.sum(x, axis=0) for x in zip(*sums, strict=True))
        counts = posterior.sum(axis=0).reshape(len(features), -1)
        features = self._invert_fft(features).reshape(len(features), -1)
        mean, variance, loadings = self.gaussians.compute_gradients(
            counts.sum(axis=1), features, projections, self._invert_fft(cross)
        )
        noise_variance = np.full(variance.shape[1], variance.sum(axis=0).mean())
        gradients = Gradients(mean, variance, loadings.mT, noise_variance)
        return gradients.to_statistics(self.parameters, counts)

    def _compute_features(self, pixels: np.ndarray) -> np.ndarray:
        """The spectra of x² and of x, (count, 2, channels, ...)."""
        centred = pixels - np.asarray(self.offset + self.parameters.fixed_pattern, pixels.dtype)
        return self._compute_fft(np.stack([centred**2, centred], axis=1))

    def _project_images(self, cluster: int, features: np.ndarray) -> np.ndarray:
        """a = D'(x - m) at every shift, (count, K, H, W)."""
        spectra = (features[:, 1:] * self.direction_spectra[cluster]).sum(axis=2)
        return fft.irfft2(spectra, self.shape) - self.gaussians.offsets[cluster, :, None, None]

    def _compute_fft(self, pixels: np.ndarray) -> np.ndarray:
        """The spectrum of each channel of the flattened images `pixels`, (..., N)."""
        images = pixels.reshape(*pixels.shape[:-1], *self.shape, self.data.operator.n_channels)
        return fft.rfft2(np.moveaxis(images, -1, -3))

    def _invert_fft(self, spectra: np.ndarray) -> np.ndarray:
        """The inverse of `_compute_fft`."""
        images = np.moveaxis(fft.irfft2(spectra, self.shape), -3, -1)
        return images.reshape(*images.shape[:-3], self.data.pixels.shape[1])


def _correlate_spectra(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The spectrum of the sum of all images at all inverse shifts, times their `weights`."""
    return (spectra * fft.rfft2(weights).conj()[:, :, None]).sum(axis=0)
