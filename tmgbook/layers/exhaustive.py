"""Score all shifts of a layer at once, by the fast Fourier transform.

Each frame pixel is vector-quantised to a code, which gives its colour and whether it is a
background inlier. Its term in (7) then depends only on its code and on the layer pixel over it, so
the sum over pixels is one cross-correlation for each code. Quantisation makes the scores
approximate, so they only select candidates, which the caller then scores exactly.
"""

import warnings
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.cluster.vq import kmeans2, vq

from tmgbook.imaging.boxes import Shape
from tmgbook.layers.densities import compute_density, compute_outlier_density, inlier_share
from tmgbook.layers.model import Evidence, Layer
from tmgbook.layers.warp import pad_patch, place
from tmgbook.parallel import parallel_map

CODEBOOK_SIZES = (16, 8)  # for the background's outliers, and for its inliers
MAX_CACHE_BYTES = 600_000_000  # of frame spectra
ANGLE_BATCH_SIZE = 20


class Code(NamedTuple):
    """A codebook entry, which represents a cluster of pixels."""

    colour: np.ndarray  # x, (C, 1, 1)
    u: np.ndarray  # U(x)
    p_b: np.ndarray
    rms_error: float  # of the quantisation, for each channel


class ShiftSearch:
    """An exhaustive search over shifts, in the frames `times` of `evidence`."""

    def __init__(self, evidence: Evidence, times: np.ndarray) -> None:
        self.alpha, self.weights = evidence.alpha, evidence.weights[times]
        pixels, p_b = evidence.pixels[:, times], evidence.behind_density[times]
        u = compute_outlier_density(pixels, evidence.outliers)
        is_inlier = inlier_share(p_b, evidence.alpha, u) > 0.5
        log_ratios = np.log(p_b / u)  # averaged in place of p_b, which for outliers varies with U
        self.codes = np.zeros(self.weights.shape, np.uint8)
        self.codebook: list[Code] = []
        for members, code_count in zip((~is_inlier, is_inlier), CODEBOOK_SIZES, strict=True):
            if members.any():
                values = pixels[:, members].T
                colours = _cluster_colours(values, code_count)
                codes, distances = vq(values, colours, check_finite=False)
                self.codes[members] = codes + len(self.codebook)
                ratio = np.exp(log_ratios[members].mean())
                rms_error = np.sqrt(np.mean(distances**2) / len(pixels))
                for colour in colours[:, :, None, None]:
                    code_u = compute_outlier_density(colour, evidence.outliers)
                    self.codebook.append(Code(colour, code_u, ratio * code_u, rms_error))
        self._cache: dict[tuple, list[np.ndarray]] = {}

    def find_peaks(self, layer: Layer, angles: np.ndarray, count: int = 4) -> np.ndarray:
        """Return each frame's `count` best poses of `layer` over `angles`, (frames, count, 3)."""
        support = np.argwhere(layer.mask >= min(0.05, layer.mask.max())) - layer.origin
        if np.any(angles):  # bound the mask at any angle
            radius = np.sqrt(np.vecdot(support, support).max())
            support = np.array([[-radius, -radius], [radius, radius]])
        top_left = np.floor(support.min(axis=0))
        shape = tuple((support.max(axis=0) - top_left + 1).astype(int))
        # Zero padding prevents wrap-around. Sizes are rounded up to a multiple of 16, so that the
        # cached frame spectra stay valid as the mask changes.
        min_size = np.add(self.codes.shape[1:], shape)
        size = tuple(fft.next_fast_len(int(n + -n % 16), real=True) for n in min_size)
        peaks_per_angle, pose_batches = max(1, count // len(angles)), []
        for spectra in self._iterate_frame_spectra(size):
            tables = []
            for batch in batched(angles, ANGLE_BATCH_SIZE, strict=False):
                kernels = [self._build_kernels(layer, np.r_[-top_left, a], shape) for a in batch]
                tables.append(_find_best_shifts(spectra, kernels, batch, size, peaks_per_angle))
            table = np.concatenate(tables, axis=1)  # row, column, angle, score
            order = np.argsort(-table[:, :, 3], axis=1, kind="stable")[:, :count]
            pose_batches.append(np.take_along_axis(table, order[:, :, None], axis=1)[:, :, :3])
        poses = np.concatenate(pose_batches)
        shifts = poses[:, :, :2]
        poses[:, :, :2] = np.where(shifts < self.codes.shape[1:], shifts, shifts - size) - top_left
        return poses

    def _build_kernels(self, layer: Layer, pose: np.ndarray, shape: Shape) -> np.ndarray:
        """Return log(1 - π + π p_f / p_b), (codes, *`shape`), for `layer` at `pose`."""
        maps = np.concatenate([layer.mask[None], layer.colours[:, layer.main_view]])
        warped = pad_patch(*place(maps, layer.origin, pose, shape, layer.nearest), shape)
        mask, colours, ratios = warped[:1], warped[1:], []
        for code in self.codebook:
            sigma = np.hypot(layer.sigma, code.rms_error)
            p_f = compute_density(code.colour, colours, sigma, self.alpha, code.u)
            ratios.append(p_f / code.p_b)
        return np.log(1 - mask + mask * np.array(ratios))

    def _iterate_frame_spectra(self, size: Shape) -> Iterator[list[np.ndarray]]:
        """Yield the FFT of each code's weights in each frame, in batches of `MAX_CACHE_BYTES`."""
        batch_size = max(1, MAX_CACHE_BYTES // (4 * len(self.codebook) * size[0] * size[1]))
        code_indices = np.arange(len(self.codebook))[:, None, None]

        def transform_frame(time: int) -> np.ndarray:
            return _compute_spectrum((self.codes[time] == code_indices) * self.weights[time], size)

        for times in batched(range(len(self.codes)), batch_size, strict=False):
            if (size, times) not in self._cache:
                self._cache.clear()  # before allocating the next batch
                self._cache[size, times] = parallel_map(transform_frame, times)
            yield self._cache[size, times]


def _compute_spectrum(maps: np.ndarray, size: Shape) -> np.ndarray:
    # One axis at a time, which skips the zero-padded rows.
    return fft.fft(fft.rfft(maps, size[1]), size[0], axis=-2, overwrite_x=True)


def _find_best_shifts(
    spectra: list[np.ndarray], kernels: list[np.ndarray], angles: tuple, size: Shape, count: int
) -> np.ndarray:
    """Return (row, column, angle, score) of `count` peaks for each frame and each of `angles`."""
    kernel_spectra = parallel_map(lambda maps: _compute_spectrum(maps, size).conj(), kernels)

    def search_frame(spectrum: np.ndarray) -> list[tuple]:
        maxima = []
        for kernel_spectrum, angle in zip(kernel_spectra, angles, strict=True):
            product = spectrum[0] * kernel_spectrum[0]
            for code in range(1, len(spectrum)):
                product += spectrum[code] * kernel_spectrum[code]
            scores = fft.irfft2(product, size, overwrite_x=True)
            for _ in range(count):  # non-maximum suppression
                row, column = divmod(int(scores.argmax()), size[1])
                maxima.append((row, column, angle, scores[row, column]))
                scores[max(0, row - 1) : row + 2, max(0, column - 1) : column + 2] = -np.inf
        return maxima

    return np.array(parallel_map(search_frame, spectra))


def _cluster_colours(values: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` k-means centroids of `values` (n, C), from farthest-point seeds."""
    sample = values[:: len(values) // 3000 + 1]
    seeds = [sample[0]]
    distances = np.full(len(sample), np.inf)
    while len(seeds) < count:
        distances = np.minimum(distances, np.square(sample - seeds[-1]).sum(axis=1))
        if not distances.any():
            break
        seeds.append(sample[distances.argmax()])
    with warnings.catch_warnings(action="ignore"):  # empty clusters are harmless
        return kmeans2(sample, np.array(seeds), iter=4, minit="matrix", check_finite=False)[0]
