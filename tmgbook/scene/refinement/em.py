"""Rounds of EM on a whole scene, while the bound of `inference` rises."""

from dataclasses import dataclass, replace

import numpy as np

from tmgbook.imaging.boxes import find_bounding_box
from tmgbook.imaging.warp import compute_footprint, warp_image
from tmgbook.scene import inference
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.densities import compute_background_weight
from tmgbook.scene.foreground.background import fit_background
from tmgbook.scene.foreground.segmentation import Segmentation
from tmgbook.scene.inference import InstanceMask
from tmgbook.scene.objects.poses import Trajectory
from tmgbook.scene.refinement.depth import sort_by_depth
from tmgbook.scene.refinement.masks import refine_masks
from tmgbook.scene.refinement.poses import interpolate_occluded, update_poses
from tmgbook.scene.refinement.sprite import Sprite, update_template


@dataclass(frozen=True, eq=False)
class Scene:
    segmentation: Segmentation  # with the current background and q
    sprites: list[Sprite]  # front to back
    bounds: tuple[float, ...] = ()  # in nats a pixel, after each E-step


def initialize_scene(
    segmentation: Segmentation, labels: np.ndarray, trajectories: list[Trajectory], options: Options
) -> Scene:
    """A sprite for each of the `trajectories`, learned from its pixels in `labels` (T, H, W)."""
    frames, foreground, sprites = segmentation.frames, segmentation.foreground, []
    max_sigma = max(1.5 * segmentation.background.sigma, 3 * options.min_sigma)
    densities = np.zeros(frames.bin_count), 0.0, (options.min_sigma, max_sigma)
    for label, trajectory in enumerate(trajectories, start=1):
        regions, instances = labels == label, {}
        for time in trajectory.times.tolist():
            box = find_bounding_box(regions[time], 1)
            owned = foreground[time][box] * regions[time][box]
            instances[time] = InstanceMask(box, owned, owned / 2, 0)
        offsets = [np.argwhere(regions[time]) - trajectory.poses[time, :2] for time in instances]
        radius = int(np.abs(np.vstack(offsets)).max(initial=1)) + 1
        blank = np.zeros((1, 2 * radius, 2 * radius))  # only its shape is used
        template = blank, blank, np.full(2, float(radius))
        state = trajectory.poses, np.zeros(len(frames), int), instances
        sprite = Sprite(label, trajectory.parent, *template, *state, *densities)
        sprites.append(update_template(frames, sprite, frames.valid * (regions | (labels == 0))))
    scene = run_e_step(Scene(segmentation, sort_by_depth(frames, sprites)))
    sprites = [sprite for sprite in scene.sprites if not _is_scenery(segmentation, sprite)]
    return scene if sprites == scene.sprites else run_e_step(Scene(segmentation, sprites))


def _is_scenery(segmentation: Segmentation, sprite: Sprite) -> bool:
    """Whether `sprite` has no motion of its own, and is spray, or a static thing with parallax.

    Spray and ripples have no persistent template.
    """
    odds = sum(
        np.vdot(instance.responsibility, segmentation.motion_odds[time][instance.box])
        for time, instance in sprite.instances.items()
    )
    has_motion = odds > CONFIG.flow_weight / 3 * sprite.areas.sum()
    is_persistent = sprite.inlier_fraction > CONFIG.min_persistence
    is_spray = segmentation.background.drift > 0 and not is_persistent
    return not has_motion and (is_spray or segmentation.camera.parallax is not None)


def run_e_step(scene: Scene) -> Scene:
    """Infer q and each sprite's instance masks, and append the bound."""
    old, background = scene.segmentation, scene.segmentation.background
    posterior = inference.run_e_step(
        old.frames, background.density, old.motion_odds, scene.sprites, background.context_weight
    )
    pairs = zip(scene.sprites, posterior.instances, strict=True)
    return Scene(
        replace(old, foreground=posterior.foreground),
        [replace(sprite, instances=instances) for sprite, instances in pairs],
        (*scene.bounds, posterior.bound / old.foreground.size),
    )


def run_m_step(scene: Scene, options: Options) -> Scene:
    """Update the background, the order of depth, and then each sprite from front to back."""
    old, frames = scene.segmentation, scene.segmentation.frames
    # Pixels under a template are excluded too, or the background would learn an object at rest.
    excluded = old.foreground.copy()
    for sprite in scene.sprites:
        for time in sprite.instances:
            box = compute_footprint(sprite.matrices[time], sprite.shape, frames.shape)
            mask = warp_image(sprite.masks[sprite.views[time]], sprite.matrices[time], box)
            np.maximum(excluded[time][box], sprite.rigidity * mask, out=excluded[time][box])
    weights, drift = compute_background_weight(excluded), old.background.drift
    background = fit_background(frames, old.camera, old.foreground, weights, options, drift=drift)

    visible, sprites = np.tile(frames.valid, (len(frames), 1, 1)), []
    for sprite in sort_by_depth(frames, scene.sprites):
        if sprite.is_rigid and options.ordered:
            sprite = interpolate_occluded(frames, sprite, visible)
        sprite = update_poses(frames, sprite, visible, can_stretch=not options.rotation)
        sprites.append(update_template(frames, sprite, visible))
        for time, instance in sprite.instances.items():
            z = visible[time][instance.box]
            z -= np.minimum(instance.responsibility, z)
    segmentation = replace(old, background=background)
    return Scene(segmentation, refine_masks(segmentation, sprites), scene.bounds)


def run_until_converged(scene: Scene, options: Options) -> Scene:
    """Alternate M-steps and E-steps until a round gains little.

    Unlike a step of exact EM, a round may lower the bound: the updates are approximate, and the
    running average and the non-rigid priors are computed from q. Such a round is discarded.
    """
    tolerance = CONFIG.min_gain * scene.segmentation.frames.channels
    has_structure = options.rotation or options.n_views > 1
    if has_structure:  # joints and views converge slowly
        tolerance /= 10
    # EM makes rigid scenes exact. It adds little where the background itself is inexact.
    min_rigidity = CONFIG.min_rigidity + (scene.segmentation.background.drift - 1 / 4) / 4
    for index in range(8):
        is_rigid = max((x.inlier_fraction for x in scene.sprites), default=1) >= min_rigidity
        if not is_rigid and not (has_structure and index < 2):  # no template is worth refining
            break
        options.progress_callback()
        proposal = run_e_step(run_m_step(scene, options))
        gain = proposal.bounds[-1] - proposal.bounds[-2]
        scene = proposal if gain > 0 or not scene.sprites else scene
        if gain < tolerance:
            break
    return scene
