"""Track the background while learning it: section 3.1, equations (10) and (11)."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from tmgbook.layers import densities
from tmgbook.layers.background import Background
from tmgbook.layers.densities import Outliers, compute_density, compute_outlier_density, uniform
from tmgbook.layers.search import GOLDEN_RATIO_STEP, build_window_steps, select_top_k
from tmgbook.layers.warp import lift, pad_patch, place

SIGMA = 0.06  # σ_b while tracking, as a fraction of the intensity range
MIN_OVERLAP = 0.2  # the fraction of a frame that must cover observed panorama pixels
RELIABLE_OVERLAP = 0.5  # below this, matching one object can outscore matching the background
CASCADE = ((128, 12), (2000, 1))  # for each stage: pixels sampled, and corners kept


@dataclass
class Panorama:
    """The running sums of (11). A `corner` is a frame's offset (row, column) from frame 0."""

    sums: np.ndarray  # Σ T' r x, then Σ T' r: (C + 1, height, width), padded as the camera moves
    origin: np.ndarray  # the top left pixel of frame 0, as an index into `sums`
    alpha: float  # α
    outliers: Outliers = uniform  # U

    @classmethod
    def start(cls, frame: np.ndarray, alpha: float, outliers: Outliers = uniform) -> Panorama:
        """Initialise from `frame` (C, H, W) with r = 1, for α = `alpha` and U = `outliers`."""
        return cls(np.concatenate([frame, np.ones_like(frame[:1])]), np.zeros(2), alpha, outliers)

    def crop_window(self, corner: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        """Return T b and T m for a frame of `shape` at `corner`."""
        box, patch = place(self.sums, self.origin + corner, np.zeros(3), shape)
        return _normalise_sums(pad_patch(box, patch, shape))

    def scores(
        self,
        frame: np.ndarray,
        corners: np.ndarray,
        count: int | None = None,
        overlap: float = MIN_OVERLAP,
    ) -> np.ndarray:
        """Return the exponent of (10) at integer `corners`, on `count` pixels of `frame` or all.

        It is a mean over the observed pixels, and -inf if their fraction is below `overlap`. A sum
        would favour large or small overlaps, depending on the unit of intensity.
        """
        size, (height, width) = frame[0].size, self.sums.shape[1:]
        index = (
            np.arange(size) if count is None else np.arange(count) * GOLDEN_RATIO_STEP % 1 * size
        )
        points = np.array(np.divmod(index.astype(int), frame.shape[2]))
        rows, columns = points[:, None] + (corners + self.origin).astype(int).T[:, :, None]
        in_bounds = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        sums = self.sums.reshape(len(self.sums), -1).take(rows * width + columns, 1, mode="clip")
        colours, observed = _normalise_sums(sums * in_bounds)
        pixels = frame[:, *points][:, None]
        u = compute_outlier_density(pixels, self.outliers)
        log_p_b = np.log(compute_density(pixels, colours, SIGMA, self.alpha, u))
        observed_counts = observed.sum(axis=1)
        means = (log_p_b * observed).sum(axis=1) / np.maximum(observed_counts, 1)
        return np.where(observed_counts >= overlap * len(index), means, -np.inf)

    def find_best_corner(
        self, frame: np.ndarray, corners: np.ndarray, min_overlap: float = MIN_OVERLAP
    ) -> tuple[np.ndarray, float]:
        """Maximise (10) for `frame` over `corners` with `min_overlap`. Return corner and score."""
        for pixel_count, keep_count in CASCADE:
            scores = self.scores(frame, corners, pixel_count, min_overlap)
            corners = select_top_k(corners, scores, keep_count)
        return corners[0], float(scores.max())

    def add(self, frame: np.ndarray, corner: np.ndarray) -> None:
        """Add `frame` (C, H, W), at `corner`, to the sums of (11)."""
        top_left, shape = self.origin + corner, np.array(frame.shape[1:])
        overhang = np.array([-top_left, top_left + shape - self.sums.shape[1:]]).T
        if (overhang > 0).any():
            padding = np.where(overhang > 0, np.ceil(overhang) + shape[:, None] // 4, 0).astype(int)
            self.sums = np.pad(self.sums, [(0, 0), *padding])
            self.origin = self.origin + padding[:, 0]
        colours, observed = self.crop_window(corner, frame.shape[1:])
        u = compute_outlier_density(frame, self.outliers)
        p_b = compute_density(frame, colours, SIGMA, self.alpha, u)
        r = np.where(observed, densities.inlier_share(p_b, self.alpha, u), 1)  # (5)
        terms = np.concatenate([r * frame, r[None]])
        box, patch = lift(terms, self.origin + corner, np.zeros(3), self.sums.shape[1:])
        self.sums[:, *box] += patch

    def to_background(self, frames: np.ndarray, corners: np.ndarray) -> Background:
        """Crop the panorama to the bounding box of `frames` (C, T, H, W) at `corners` (T, 2)."""
        top_left, frame_shape = np.floor(corners.min(axis=0)), frames.shape[2:]
        shape = tuple(np.ceil(corners.max(axis=0) - top_left + frame_shape).astype(int))
        colours, observed = self.crop_window(top_left, shape)
        return Background(colours, observed, corners - top_left, frame_shape, SIGMA)


def track_camera(
    frames: np.ndarray, window: int | None, alpha: float, *, outliers: Outliers = uniform
) -> Iterator[tuple[int, np.ndarray, Panorama]]:
    """Yield the index and corner of each of `frames`, and the panorama after adding that frame.

    `window` is the side of the search window around the previous corner, or None for a global
    search on unordered frames. `alpha` and `outliers` are α and U of (3).
    """
    panorama, corner = Panorama.start(frames[:, 0], alpha, outliers), np.zeros(2)
    yield 0, corner, panorama
    if window is None:
        yield from _register_unordered_frames(frames, panorama)
        return
    steps = build_window_steps(window)[:, :2]
    for time in range(1, frames.shape[1]):
        corner, _ = panorama.find_best_corner(frames[:, time], corner + steps)  # (10)
        panorama.add(frames[:, time], corner)  # (11)
        yield time, corner, panorama


def _register_unordered_frames(
    frames: np.ndarray, panorama: Panorama
) -> Iterator[tuple[int, np.ndarray, Panorama]]:
    """`track_camera` for unordered `frames`, with candidate corners from phase correlation.

    A frame that scores far below the moving average may not overlap `panorama` yet, so it is
    requeued. It is accepted regardless once every frame in the queue has been deferred.
    """
    queue, deferred_count, mean_score = deque(range(1, frames.shape[1])), 0, 0.0
    while queue:
        frame = frames[:, time := queue.popleft()]
        peaks = _find_correlation_peaks(_normalise_sums(panorama.sums)[0], frame)
        can_defer = deferred_count <= len(queue)
        min_overlap = RELIABLE_OVERLAP if can_defer else MIN_OVERLAP
        corner, score = panorama.find_best_corner(frame, peaks - panorama.origin, min_overlap)
        if can_defer and score < mean_score - 0.5 * abs(mean_score):
            queue.append(time)
            deferred_count += 1
            continue
        # Clip at the score of an all-outlier frame, to bound one frame's effect on the average.
        u = compute_outlier_density(frame, panorama.outliers)
        score = max(score, np.log(1 - panorama.alpha) + float(np.log(u).mean()))
        deferred_count, mean_score = 0, 0.8 * (mean_score or score) + 0.2 * score
        panorama.add(frame, corner)
        yield time, corner, panorama


def _find_correlation_peaks(image: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return the eight best offsets (8, 2) of `frame` in `image`, by phase correlation."""
    min_size = np.add(image.shape[1:], frame.shape[1:])
    size = [fft.next_fast_len(int(length), real=True) for length in min_size]
    spectra = [fft.rfft2(x.mean(axis=0) - x.mean(), size) for x in (image, frame)]
    cross_power = spectra[0] * spectra[1].conj()
    correlation = fft.irfft2(cross_power / (np.abs(cross_power) + 1e-9), size)
    peaks = np.transpose(np.unravel_index(np.argpartition(-correlation.ravel(), 7)[:8], size))
    return np.where(peaks < image.shape[1:], peaks, peaks - size).astype(float)


def _normalise_sums(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return b of (11) and the mask m of observed pixels, from `sums`."""
    return sums[:-1] / np.maximum(sums[-1], densities.EPSILON), sums[-1] > 0.5
