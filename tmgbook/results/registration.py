"""Refine a TMG's poses at the input's size, to a fraction of a pixel.

Each image is registered to the mean of the other images in its cluster. A pose is (row, column,
degrees): the image is its cluster's mean, rotated about the centre and then shifted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft, ndimage

from tmgbook.checks import scale_to_unit_range
from tmgbook.imaging.warp import resize_image
from tmgbook.transforms import rotation_matrix

MAX_PASSES, TOLERANCE = (
    6,
    0.02,
)  # pixels or degrees: the root mean square update that ends the passes
SUBPIXEL_STEPS = 32  # OpenCV's Lanczos kernel is tabulated at this many positions per pixel
TAPER_WIDTH = 6  # pixels over which the window falls to zero at the border
SPECTRUM_WINDOW = 9  # frequencies on each axis over which power spectra are averaged
CUTOFF = 0.2  # cycles per pixel; higher frequencies would narrow the basin of a Newton step
MAX_STEPS = np.array([0.5, 0.5, 3])  # of a Newton step, in pixels and degrees
PINNED_FRACTION = 0.2  # of the images, with one shift; above it a fixed pattern is suspected
MIN_MATCH_CORRELATION = 0.5  # of two registered means, for their clusters to share an origin
MAX_INTEGER_DEVIATION = 0.2  # pixels, root mean square; uniform fractions would give 0.29


class _Result(NamedTuple):
    poses: np.ndarray
    errors: np.ndarray  # the standard error of each shift
    sums: np.ndarray  # of each cluster's aligned images and of their masks, (C, 2, height, width)
    residual: float  # the typical variance of an image about the mean of the others


@dataclass(frozen=True)
class Registration:
    """The settings for `images`, which may be read from disk one at a time."""

    images: Sequence[np.ndarray]
    clusters: np.ndarray
    radius: int  # of the search around each pose, in whole pixels
    rotation: bool
    cyclic: bool
    pattern: np.ndarray | float = 0.0  # a fixed pattern, in grey

    def unwarp(self, image: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`image` with `pose` undone, and the mask of the pixels that were inside the frame."""
        centre, linear = (np.array(image.shape[:2]) - 1) / 2, rotation_matrix(pose[2])
        offset = centre + _quantize_pose(pose)[:2] - linear @ centre
        matrix, size = np.c_[linear[::-1, ::-1], offset[::-1]], image.shape[1::-1]
        border = cv2.BORDER_WRAP if self.cyclic else cv2.BORDER_REFLECT_101
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LANCZOS4
        warped = cv2.warpAffine(image, matrix, size, flags=flags, borderMode=border)
        ones, flags = np.ones(image.shape[:2], np.uint8), cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
        mask = ones if self.cyclic else cv2.warpAffine(ones, matrix, size, flags=flags)
        return warped, mask > 0

    def generate_aligned(self, poses: np.ndarray, means: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each image with its pose undone. Its cluster's mean fills the missing pixels."""
        for cluster, (aligned, mask) in zip(self.clusters, self._unwarp_all(poses), strict=True):
            yield np.where(mask, aligned, np.atleast_3d(means[cluster])).reshape(means.shape[1:])

    def compute_means(self, poses: np.ndarray, defaults: np.ndarray) -> np.ndarray:
        """Each cluster's mean aligned image, or its resized `defaults` where no image is seen."""
        means = np.array([resize_image(mean, self.images[0].shape) for mean in defaults], float)
        sums = np.zeros_like(means).reshape(*means.shape[:3], -1)
        counts = np.zeros_like(sums)
        for cluster, (aligned, mask) in zip(self.clusters, self._unwarp_all(poses), strict=True):
            sums[cluster] += aligned * mask
            counts[cluster] += mask
        np.divide(sums, counts, out=means.reshape(sums.shape), where=counts > 0)
        return means

    def _unwarp_all(self, poses: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        for index, pose in enumerate(poses):
            yield np.atleast_3d(*self.unwarp(scale_to_unit_range(self.images[index]), pose))

    def refine_poses(self, initial: np.ndarray, has_pattern: bool = False) -> np.ndarray:
        """Refine the `initial` poses, (T, 3). Shifts that are integers within error are rounded.

        If `has_pattern`, or many images stay in one place, it also tries without the mean image.
        """
        initial, registration = np.c_[initial[:, :2].round(), initial[:, 2]], self
        best = self._register_images(initial)
        counts = np.unique(best.poses[:, :2].round(), axis=0, return_counts=True)[1]
        if has_pattern or counts.max() > max(PINNED_FRACTION * len(initial), 2):
            mean_image = sum(map(_convert_to_grey, self.images)) / len(initial)
            unpinned = replace(self, pattern=mean_image - np.mean(mean_image))
            candidate = unpinned._register_images(initial)
            if candidate.residual < best.residual * (1 - 3 / len(initial)):  # the mean overfits
                best, registration = candidate, unpinned
        groups = self._share_origins(best.poses, best.sums)
        if (groups != self.clusters).any():  # they may be one scene, whose mean is less noisy
            candidate = replace(registration, clusters=groups)._register_images(best.poses)
            best = candidate if candidate.residual < best.residual else best
        poses, errors = best.poses, best.errors
        if self.rotation:
            return poses
        shifts = poses[:, :2]
        for members in (groups == group for group in np.unique(groups)):
            # The origin is arbitrary: put it on the pixel grid, near the middle of the shifts.
            phasors = np.exp(2j * np.pi * shifts[members]).mean(axis=0)
            shifts[members] -= np.angle(phasors) / (2 * np.pi)
            midrange = (shifts[members].min(axis=0) + shifts[members].max(axis=0)) / 2
            shifts[members] -= midrange.round().clip(-self.radius, self.radius)
        deviation = np.sqrt(np.mean((shifts - shifts.round()) ** 2))
        if deviation < min(MAX_INTEGER_DEVIATION, 2 * np.median(errors) + TOLERANCE):
            shifts[:] = shifts.round()
        return poses

    def _register_images(self, initial: np.ndarray) -> _Result:
        """Update each of the `initial` poses in turn, until they converge."""
        poses, errors = initial.astype(float), np.zeros(len(initial))
        residuals, limits = np.zeros(len(poses)), [self.radius + 1, self.radius + 1, np.inf]
        sums = np.zeros((self.clusters.max() + 1, 2, *self.images[0].shape[:2]), np.float32)

        def load_aligned(index: int) -> np.ndarray:
            """The masked image above its mask, (2, height, width)."""
            grey = _convert_to_grey(self.images[index]) - self.pattern
            aligned, mask = self.unwarp(grey.astype(np.float32), poses[index])
            return np.array([aligned * mask, mask])

        for index, cluster in enumerate(self.clusters):
            sums[cluster] += load_aligned(index)
        for _ in range(MAX_PASSES):
            previous = poses.copy()
            for index, cluster in enumerate(self.clusters):
                image, mask = own = load_aligned(index)
                sums[cluster] -= own  # or the image would match its own noise, and stay in place
                total, counts = sums[cluster]
                total_count = max(counts.max(), 1)
                if (mask := mask * counts > 0).any():
                    template = total / counts.clip(1)
                    update, errors[index] = self._match_images(image, template, mask, total_count)
                    residuals[index] = np.var((image - template)[mask])
                    pose = _compose_poses(_quantize_pose(poses[index]), update)
                    poses[index] = pose.clip(initial[index] - limits, initial[index] + limits)
                sums[cluster] += load_aligned(index)
            if np.sqrt(np.mean((poses - previous) ** 2)) < TOLERANCE:
                break
        return _Result(poses, errors, sums, float(np.median(residuals)))

    def _match_images(
        self, image: np.ndarray, template: np.ndarray, mask: np.ndarray, count: float
    ) -> tuple[np.ndarray, float]:
        """One update of the pose of `image` on `template`, a mean of `count`, and its error.

        Frequencies are weighted by maximum likelihood, and by the template's Wiener gain. The
        update jumps to the correlation's peak or, if that is at zero, is a Newton step.
        """
        width = min(TAPER_WIDTH, min(mask.shape) // 8)
        distances = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
        window = np.sin(np.pi / 2 * (distances / (width + 1)).clip(max=1)) ** 2
        centred = np.array([x - np.average(x, weights=window) for x in (image, template)])
        pair = centred * window
        spectra = fft.rfft2(pair)
        gain = np.sqrt(np.vdot(pair[0], pair[0]) / (np.vdot(pair[1], pair[1]) + 1e-30))
        difference = spectra[0] - gain * spectra[1]
        powers = np.abs([difference, gain * spectra[1]]) ** 2
        modes = "wrap", "mirror"
        noise, signal = ndimage.uniform_filter(powers, SPECTRUM_WINDOW, mode=modes, axes=(1, 2))
        floor = 1e-6 * signal.mean() + 1e-30
        # The factor 2 excludes frequencies at which the template is above its noise by chance.
        wiener_gain = (1 - 2 * noise / (count + 1) / (signal + floor)).clip(0)
        frequencies = fft.fftfreq(len(mask))[:, None], fft.rfftfreq(mask.shape[1])
        low_pass = np.exp(-((np.hypot(*frequencies) / CUTOFF) ** 2), dtype=np.float32)
        weights = low_pass * wiener_gain / (noise + floor)

        correlation = fft.irfft2(weights * spectra[0] * spectra[1].conj(), mask.shape)
        lags = np.arange(-self.radius, self.radius + 1)
        nearby = correlation.take(lags, 0, mode="wrap").take(lags, 1, mode="wrap")
        if nearby.max() > correlation[0, 0]:
            return np.r_[lags[list(np.unravel_index(nearby.argmax(), nearby.shape))], 0], 1.0

        # The derivatives of both images by each pose parameter. The window does not move.
        down, right = (
            centred * slope - fft.irfft2(np.complex64(2j * np.pi * frequency) * spectra, mask.shape)
            for frequency, slope in zip(frequencies, np.gradient(window), strict=True)
        )
        rows, columns = (np.indices(mask.shape).T - np.subtract(mask.shape, 1) / 2).T
        turn = [np.radians(rows * right - columns * down)] if self.rotation else []
        derivatives = fft.rfft2([down, right, *turn]).reshape(2 + len(turn), 2, -1)
        of_image, of_template = derivatives.swapaxes(0, 1)
        # Each product has one factor from each image, so that their noises do not bias it.
        instruments = weights.ravel() * of_template.conj()
        inverse_hessian = np.linalg.pinv((instruments @ of_image.T).real)
        terms = inverse_hessian @ (instruments * difference.ravel()).real
        update = np.pad(terms.sum(axis=1), (0, 3 - len(terms)))
        return update.clip(-MAX_STEPS, MAX_STEPS), float(np.sqrt(np.sum(terms[:2] ** 2) / 2))

    def _share_origins(self, poses: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Move the `poses` of clusters whose means match to one origin. Return their groups."""
        means, groups = sums[:, 0] / sums[:, 1].clip(1), self.clusters.copy()
        for first, second in combinations(np.argsort(-np.bincount(groups), kind="stable"), 2):
            if first not in groups or second not in groups:
                continue
            offset, count = np.zeros(3), sums[first, 1].max()
            for _ in range(MAX_PASSES):
                aligned, mask = self.unwarp(means[second], offset)
                mask &= (sums[first, 1] > 0) & (sums[second, 1] > 0)
                update = self._match_images(aligned, means[first], mask, count)[0]
                offset = _compose_poses(_quantize_pose(offset), update)
            # Compare at about the working size, since a small cluster's mean may still be blurred.
            pair = ndimage.gaussian_filter([aligned, means[first]], self.radius / 4, axes=(1, 2))
            covariance = np.cov(pair[:, mask], bias=True)
            is_match = covariance[0, 1] > MIN_MATCH_CORRELATION * np.sqrt(
                np.diag(covariance).prod()
            )
            if is_match and (np.abs(offset[:2]) <= self.radius + 1).all():
                poses[groups == second] = [
                    _compose_poses(x, offset) for x in poses[groups == second]
                ]
                groups[groups == second] = first
        return groups


def _convert_to_grey(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(scale_to_unit_range(image)).mean(axis=2)


def _quantize_pose(pose: np.ndarray) -> np.ndarray:
    return np.r_[np.round(pose[:2] * SUBPIXEL_STEPS) / SUBPIXEL_STEPS, pose[2]]


def _compose_poses(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return np.r_[outer[:2] + rotation_matrix(outer[2]) @ inner[:2], outer[2] + inner[2]]
