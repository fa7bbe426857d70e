"""The background's M-step, and its density p_b at every pixel.

A frame is predicted by a blend of the panorama, as in the paper, and a running average of nearby
frames. The drift λ is the running average's weight, and it is chosen for each clip. It also sets
the outlier probability and κ, so both are low if the panorama alone predicts the clip well.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.imaging.filters import (
    EPSILON,
    blur_image,
    compute_gradients,
    compute_squared_norm,
    estimate_variance,
    multiply_channels,
    unpremultiply_alpha,
)
from tmgbook.imaging.warp import get_pixel_grid, remap_image, resize_image
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.densities import (
    compute_inlier_median,
    compute_student_t_pdf,
    normalize_histogram,
)
from tmgbook.scene.features import FrameSequence, scan_bidirectionally
from tmgbook.scene.foreground.camera import Camera
from tmgbook.scene.foreground.panorama import build_panorama


@dataclass(frozen=True, eq=False)
class BackgroundFit:
    """The background model, evaluated on the frames."""

    drift: float  # λ
    density: np.ndarray  # p_b, (T, H, W)
    inlier_weights: np.ndarray  # (T, H, W): each pixel's EM weight under Student's t
    sigma: float  # σ_b, the median over frames
    explained: float  # the fraction of the background that is predicted within tolerance

    @property
    def context_weight(self) -> float:
        """κ, the weight of the flow and of the Potts prior. A good panorama needs them less."""
        return CONFIG.min_context_weight + (1 - CONFIG.min_context_weight) * self.drift


def fit_background(
    frames: FrameSequence,
    camera: Camera,
    foreground: np.ndarray,
    weights: np.ndarray,
    options: Options,
    inlier_weights: np.ndarray | float = 1.0,
    drift: float | None = None,
) -> BackgroundFit:
    """The background's M-step. All three maps are (T, H, W).

    Args:
        foreground: q, the probability that a pixel belongs to an object.
        weights: each pixel's weight in the panorama and the running average.
        inlier_weights: a further weight in the panorama, against objects that q has missed.
        drift: λ, or None to choose it.
    """
    weights, floor = weights * frames.valid, options.min_sigma**2
    if drift != 1:
        panorama = build_panorama(frames.pixels, weights * inlier_weights, camera)
    if drift != 0:
        averages = compute_running_averages(frames, camera, weights)
    histograms = compute_local_histograms(frames, foreground)
    penalty = CONFIG.moving_drift_penalty if camera.is_moving else CONFIG.drift_penalty
    sample_times = range(len(frames))[:: len(frames) // 6 + 1]

    def predict_frame(time: int, drift: float) -> tuple[np.ndarray, np.ndarray]:
        """b in one frame, and the confidence in each pixel of it, from 0 to 1."""
        if drift == 1:
            return unpremultiply_alpha(averages[time])
        sums = clip_alpha(panorama.render_frame(time, frames.shape))
        return unpremultiply_alpha((1 - drift) * sums + drift * averages[time] if drift else sums)

    def compute_cost(drift: float) -> float:
        """The penalised log of the median error, which absorbing an object does not lower."""
        residuals = {t: frames.pixels[t] - predict_frame(t, drift)[0] for t in sample_times}
        medians = [
            compute_inlier_median(compute_squared_norm(residuals[t]), weights[t]) for t in residuals
        ]
        return np.log(np.add(medians, floor)).mean() + penalty * drift

    def evaluate_frame(time: int, drift: float) -> float:
        """Fill in one frame of `density` and `em_weights`, and return its variance."""
        frame, (expected, confidence) = frames.pixels[time], predict_frame(time, drift)
        squared = compute_squared_norm(frame - expected) + floor
        noise = estimate_variance(squared, (1 - foreground[time]) * confidence * frames.valid)
        variance: np.ndarray | float = noise
        if camera.is_moving:  # an error of alignment shows at edges
            by_row, by_column = compute_gradients(cv2.extractChannel(expected, 0))
            variance = noise + CONFIG.misalignment**2 * (by_row**2 + by_column**2)
        shaded = compute_squared_norm(frame - apply_local_gain(expected, frame)) + floor
        lit_pdf = compute_student_t_pdf(squared, variance, frames.channels)
        shaded_pdf = compute_student_t_pdf(shaded, variance, frames.channels)
        inlier = confidence * (1 - (1 - options.alpha) * max(drift, CONFIG.min_outlier_fraction))
        outlier_pdf = histograms[time].take(frames.bin_indices[time])
        density[time] = inlier * (lit_pdf + shaded_pdf) / 2 + (1 - inlier) * outlier_pdf
        em_weights[time] = 1 - confidence + confidence * 2 * variance / (variance + squared)
        return noise

    def measure_explained(time: int, drift: float) -> float:
        frame = frames.pixels[time]
        errors = np.atleast_3d(cv2.blur(frame - predict_frame(time, drift)[0], (5, 5)))
        tolerance = CONFIG.explained_tolerance * np.linalg.norm(cv2.meanStdDev(frame)[1])
        tolerance += 2 * options.min_sigma * frames.channels**0.5
        is_close = compute_squared_norm(errors) < tolerance**2
        return np.average(is_close, weights=weights[time] + EPSILON)

    if drift is None:
        candidates = np.linspace(0, 1, 5).tolist()
        drift = min(candidates, key=compute_cost)
    density, em_weights = np.empty_like(foreground), np.empty_like(foreground)
    variances = [evaluate_frame(time, drift) for time in range(len(frames))]
    explained = float(np.mean([measure_explained(time, drift) for time in sample_times]))
    return BackgroundFit(drift, density, em_weights, float(np.median(variances)) ** 0.5, explained)


def compute_running_averages(
    frames: FrameSequence, camera: Camera, weights: np.ndarray
) -> np.ndarray:
    """For each frame, a premultiplied average of earlier and later ones, moved by the camera."""
    grid, ones = get_pixel_grid(frames.shape), np.ones(frames.shape, np.float32)

    def advance(sums: np.ndarray, time: int, other: int) -> np.ndarray:
        newest = cv2.merge([frames.pixels[other], ones])
        sums = sums + multiply_channels(newest - CONFIG.background_rate * sums, weights[other])
        if camera.is_moving:
            flow = camera.predict_flow((time, other), frames.shape)
            if camera.parallax is not None:
                scale = (other - time) * frames.shape[0] / camera.shape[0]
                flow += resize_image(scale * camera.parallax[time], frames.shape)
            sums = remap_image(sums, grid + flow)
        return sums

    zeros = np.zeros((*frames.shape, frames.channels + 1), np.float32)
    averages = scan_bidirectionally(len(frames), zeros, advance)
    for sums in averages:
        sums[:] = clip_alpha(sums)
    return averages


def clip_alpha(sums: np.ndarray) -> np.ndarray:
    """Premultiplied `sums` with the same mean, and a total weight of at most 1."""
    alpha = cv2.extractChannel(sums, sums.shape[2] - 1)
    return multiply_channels(sums, 1 / np.maximum(alpha, 1))


def apply_local_gain(expected: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """`expected` with the local brightness of `frame`: a shadow keeps hue and texture."""
    observed, predicted = (cv2.blur(cv2.extractChannel(x, 0), (7, 7)) for x in (frame, expected))
    gain = observed / np.maximum(predicted, EPSILON)
    depth = CONFIG.shadow_depth
    return multiply_channels(expected, gain.clip(1 - depth, 1 + depth / 4))


def compute_local_histograms(frames: FrameSequence, foreground: np.ndarray) -> np.ndarray:
    """h_b, (T, bins). Pixels near the `foreground` count most, since it decides labels there."""
    subsample = np.s_[::2, ::2]

    def count_frame(time: int) -> np.ndarray:
        q = foreground[time][subsample].copy()
        proximity = blur_image(q, CONFIG.context_radius * q.size**0.5) + CONFIG.min_cover / 2
        return frames.count_colours(time, subsample, (1 - q) * proximity * frames.valid[subsample])

    counts = np.array([*map(count_frame, range(len(frames)))], np.float32)
    pooled = ndimage.uniform_filter1d(counts, CONFIG.histogram_frames, axis=0).clip(0)
    return normalize_histogram(pooled, frames.channels)
