"""The M-step for a sprite's poses."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.imaging.alignment import align_template
from tmgbook.imaging.boxes import get_full_box
from tmgbook.scene.config import CONFIG
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.objects.poses import stack_for_alignment
from tmgbook.scene.refinement.sprite import Sprite


def update_poses(
    frames: FrameSequence, sprite: Sprite, visible: np.ndarray, can_stretch: bool
) -> Sprite:
    """Align the template to each frame, under a Gaussian prior on its rotation and stretch.

    The prior's mean comes from nearby frames that fit well. Its σ is the spread about that mean, so
    a rigid object stays rigid even while it is mostly hidden. `visible` is z, (T, H, W).
    """
    poses, times = sprite.poses.copy(), list(sprite.instances)
    weights = sprite.reliability
    sums = ndimage.gaussian_filter1d(np.c_[weights[:, None] * poses, weights], 3, axis=0)
    means = (sums[:, :-1] + 1e-3 * np.average(poses, 0, weights)) / (sums[:, -1:] + 1e-3)
    sigmas = np.sqrt(np.average((poses - means) ** 2, 0, weights)) + 1e-4
    sigmas[2:] += (1 - sprite.rigidity) * np.r_[2, CONFIG.scale_sigma * np.array([3, 1, 1])]
    means[:, :2], sigmas[:2] = poses[:, :2], 2
    if not can_stretch:
        means[:, 3:], sigmas[3:] = 0, 1e-6
    templates = [*map(stack_for_alignment, sprite.appearances, sprite.masks, strict=True)]

    def align_frame(time: int) -> np.ndarray:
        owned = sprite.instances[time].get_responsibility(get_full_box(frames.shape))
        image = cv2.merge([cv2.extractChannel(frames.pixels[time], 0), owned, visible[time]])
        (values, counts), prior = templates[sprite.views[time]], (means[time], sigmas)
        return align_template(values, counts, sprite.origin, image, poses[time], prior, 3)

    poses[times] = [*map(align_frame, times)]
    return replace(sprite, poses=poses)


def interpolate_occluded(frames: FrameSequence, sprite: Sprite, visible: np.ndarray) -> Sprite:
    """Where a `sprite` is mostly hidden, try the pose between its neighbours. `visible` is z."""
    times, is_reliable = (
        np.arange(len(frames)),
        sprite.reliability > sprite.reliability.max() / 2**8,
    )
    series = [np.interp(times, times[is_reliable], x[is_reliable]) for x in sprite.poses.T]
    candidates, poses = (sprite, replace(sprite, poses=np.transpose(series))), sprite.poses.copy()

    def score_template(candidate: Sprite, time: int) -> float:
        component = candidate.compute_component(frames, time)
        assert component
        by_template = component.density * component.inlier_fraction
        return np.vdot(visible[time][component.box], np.log1p(by_template))

    for time in sprite.instances.keys() & set(times[~is_reliable].tolist()):
        poses[time] = max(candidates, key=lambda x: score_template(x, time)).poses[time]
    return replace(sprite, poses=poses)
