"""Estimate the camera, and which pixels are foreground.

As in the paper, the background is learned first and all else is an outlier. Here the outliers are
one layer with a colour histogram and no template.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.filters import blur_image
from tmgbook.imaging.warp import resize_image
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.densities import compute_background_weight, normalize_histogram
from tmgbook.scene.features import Flow, FrameSequence, compute_flow
from tmgbook.scene.foreground.background import BackgroundFit, fit_background
from tmgbook.scene.foreground.camera import (
    Camera,
    estimate_global_motion,
    get_quadratic_basis,
    integrate_motion,
)
from tmgbook.scene.foreground.motion import (
    compute_motion_odds,
    measure_transverse_fraction,
    propagate_foreground,
)
from tmgbook.scene.foreground.panorama import align_camera
from tmgbook.scene.inference import Component, run_e_step, run_mean_field


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result of this stage. Maps are (T, H, W)."""

    frames: FrameSequence  # with each frame's gain divided out
    camera: Camera
    motion_odds: np.ndarray  # m
    background: BackgroundFit
    foreground: np.ndarray  # q


@dataclass(frozen=True, eq=False)
class ColourLayer:
    """All of the foreground as one layer, with a colour histogram and no template."""

    foreground: np.ndarray  # q, (T, H, W)
    histogram: np.ndarray

    def compute_component(self, frames: FrameSequence, time: int) -> Component:
        radius, floor = CONFIG.context_radius * frames.valid.size**0.5, CONFIG.min_cover
        proximity = blur_image(self.foreground[time], radius)
        cover = floor + (1 - 2 * floor) * 2 * proximity / (1 + proximity.max())
        density = cover * self.histogram.take(frames.bin_indices[time])
        return Component(get_full_box(frames.shape), cover, density, 0)


def fit_colour_layer(frames: FrameSequence, foreground: np.ndarray, drift: float) -> ColourLayer:
    """The layer of `foreground`, which is q. A low `drift` mixes in the whole clip's histogram."""
    subsample = np.s_[::2, ::2]
    counts = sum(frames.count_colours(t, subsample, q[subsample]) for t, q in enumerate(foreground))
    all_counts = np.bincount(frames.bin_indices[:, ::4, ::4].ravel(), minlength=frames.bin_count)
    own, overall = normalize_histogram(np.array([counts, all_counts]), frames.channels)
    # If the background is predicted well, a pixel that differs is foreground in any colour.
    return ColourLayer(foreground, own + (1 - drift) / 2 * (overall - own))


def segment_foreground(frames: FrameSequence, is_moving: bool, options: Options) -> Segmentation:
    """Segment `frames` at half size, and then run one round of EM at their own."""
    camera, foreground, odds, drift = _segment_coarsely(frames, is_moving, options)
    if np.ptp(camera.gains) < 2 * CONFIG.noise_sigma:  # the light is steady
        camera = replace(camera, gains=np.ones_like(camera.gains))
    frames = frames.divide_gains(camera.gains)
    foreground, odds = (
        np.array([resize_image(x, frames.shape) for x in maps]) for maps in (foreground, odds)
    )
    weights = compute_background_weight(foreground)
    background = fit_background(frames, camera, foreground, weights, options, drift=drift)
    layers = [fit_colour_layer(frames, foreground, drift)]
    posterior = run_e_step(frames, background.density, odds, layers, background.context_weight)
    return Segmentation(frames, camera, odds, background, posterior.foreground)


def _segment_coarsely(
    frames: FrameSequence, is_moving: bool, options: Options
) -> tuple[Camera, np.ndarray, np.ndarray, float]:
    """The camera, q, m and λ, from three rounds of EM at half the size of `frames`."""
    scale = np.clip(CONFIG.coarse_side / frames.valid.size**0.5, 0.5, 1)
    small = frames.resize(tuple(max(int(scale * side), 16) for side in frames.shape))
    flow = compute_flow(frames, small, is_moving and not options.ordered, is_fine=options.rotation)
    camera, foreground = initialize_segmentation(small, is_moving, flow, options.ordered)
    options.progress_callback()

    inlier_weights, drift = np.ones_like(foreground), 0.0
    for index, is_early in enumerate([True, True, False]):  # early q may lack an object at rest
        weights = (1 - foreground) * small.valid
        if is_moving:
            camera = estimate_global_motion(camera, flow, weights)
            camera = camera if index else integrate_motion(camera)
        odds, camera = compute_motion_odds(flow, camera, foreground, drift)
        if is_early or drift < 1:  # otherwise the panorama is unused
            camera = align_camera(small, camera, weights * inlier_weights)
            exposed = small.divide_gains(camera.gains)
        excluded = propagate_foreground(foreground, flow) if is_early else foreground
        # A textureless patch may be the middle of a slow object. So the panorama favours pixels
        # that move with the camera, or that have one of the background's colours.
        own, other = (
            fit_colour_layer(exposed, q, 1).histogram for q in (foreground, 1 - foreground)
        )
        colour_odds = np.log(own / other)[exposed.bin_indices]
        inlier_weights = inlier_weights * compute_background_weight(expit(odds + colour_odds))
        weights = compute_background_weight(excluded)
        background = fit_background(exposed, camera, foreground, weights, options, inlier_weights)
        inlier_weights, drift = background.inlier_weights, background.drift
        layers = [fit_colour_layer(exposed, foreground, drift)]
        context_weight = 1 if is_early else background.context_weight
        foreground = run_e_step(
            exposed, background.density, odds, layers, context_weight
        ).foreground
        options.progress_callback()
    return camera, foreground, odds, drift


def initialize_segmentation(
    frames: FrameSequence, is_moving: bool, flow: Flow, ordered: bool
) -> tuple[Camera, np.ndarray]:
    """The camera's motion and q from `flow` alone, if a frame's border is mostly background."""
    camera = Camera.create(frames.shape, len(frames), is_moving)
    eccentricity = np.abs(get_quadratic_basis(frames.shape)[1:3]).max(axis=0)  # 1 at the border
    prior = np.broadcast_to(
        CONFIG.non_rigid_cover * (1 - eccentricity**2), (len(frames), *frames.shape)
    )
    if is_moving:
        camera = estimate_global_motion(camera, flow, (1 - prior) * frames.valid)
    cost = CONFIG.border_cost * eccentricity**4 if is_moving else CONFIG.object_cost
    smooth = partial(run_mean_field, potts_weight=CONFIG.potts_weight)

    def segment_flow(camera: Camera) -> tuple[Camera, np.ndarray]:
        odds, camera = compute_motion_odds(flow, camera, prior, 0, is_initial=True)
        odds = np.where(frames.valid, odds - cost, -CONFIG.border_cost)
        results = map(smooth, odds, frames.pixels, frames.contrasts, strict=True)
        return camera, np.array([q for q, _ in results])

    camera, foreground = segment_flow(camera)
    if not is_moving or not ordered:
        return camera, foreground
    # An object that moves parallel to the camera looks like a static one at another depth. So
    # parallax is accepted only if it explains most of that foreground, and what it leaves
    # moves across the epipolar lines.
    deep_camera = replace(camera, parallax=np.zeros((*prior.shape, 2), np.float32))
    deep_camera, deep_foreground = segment_flow(deep_camera)
    is_explained = np.vdot(foreground, deep_foreground) < foreground.sum() / 3
    if (
        is_explained
        and measure_transverse_fraction(flow, camera, deep_foreground)
        > CONFIG.min_transverse_fraction
    ):
        return deep_camera, deep_foreground
    return camera, foreground
