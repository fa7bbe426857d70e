"""Relearn a rigid sprite's mask by the paper's own EM, in the sprite's coordinates.

A pixel that differs only a little from the background loses to the prior in every frame, so the
scene's EM never adds it to the mask. Here a band round the mask restarts at 0.5, and the evidence
of many frames together decides.
"""

from dataclasses import replace

import cv2
import numpy as np

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.filters import EPSILON, estimate_variance
from tmgbook.imaging.warp import warp_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_student_t_pdf
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.foreground.segmentation import Segmentation
from tmgbook.scene.refinement.sprite import Sprite


def refine_masks(segmentation: Segmentation, sprites: list[Sprite]) -> list[Sprite]:
    """Refine the rigid `sprites` from back to front, each against all that is behind it."""
    if not any(sprite.is_rigid for sprite in sprites):
        return sprites
    frames, refined = segmentation.frames, list[Sprite]()
    behind = 3 * segmentation.background.density  # prior odds of 3 against growing
    hidden = segmentation.foreground.copy()
    for sprite in reversed(sprites):
        for time, instance in sprite.instances.items():
            hidden[time][instance.box] -= instance.responsibility
        refined.insert(
            0, _refine_mask(frames, sprite, behind, hidden) if sprite.is_rigid else sprite
        )
        for time in sprite.instances if len(refined) < len(sprites) else ():
            if component := refined[0].compute_component(frames, time):
                behind[time][component.box] *= 1 - component.cover
                behind[time][component.box] += component.density
    return refined


def _refine_mask(
    frames: FrameSequence, sprite: Sprite, behind: np.ndarray, hidden: np.ndarray
) -> Sprite:
    """`behind` is the density of what is behind the sprite, and `hidden` is 1 - z."""
    masks, appearances = sprite.masks.copy(), sprite.appearances.copy()
    inverses, canvas = np.linalg.inv(sprite.matrices), get_full_box(sprite.shape)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    for view in range(len(masks)):
        times = [time for time in sprite.instances if sprite.views[time] == view]
        times = times[:: len(times) // 30 + 1]
        pixels = np.array([warp_image(frames.pixels[t], inverses[t], canvas) for t in times])
        rivals = np.exp(
            [warp_image(np.log(behind[t] + EPSILON), inverses[t], canvas) for t in times]
        )
        visible = [warp_image(frames.valid * (1 - hidden[t]), inverses[t], canvas) for t in times]
        z = np.clip(visible, 0, 1) ** 2
        mask = np.maximum((1 - CONFIG.min_cover) * masks[view], cv2.dilate(masks[view], disc) / 2)
        appearance = np.where(masks[view, ..., None] > 0.5, appearances[view], _average(pixels, z))
        for _ in range(8):
            squared = np.square(pixels - appearance) @ np.ones(frames.channels, np.float32)
            squared += sprite.sigma_bounds[0] ** 2
            variance = estimate_variance(squared, z * masks[view])
            own = mask * compute_student_t_pdf(squared, variance, frames.channels)
            owned = z * own / (own + (1 - mask) * rivals + EPSILON)  # z s
            mask = (owned.sum(axis=0) + masks[view]) / (z.sum(axis=0) + 1)  # (8)
            appearance = _average(pixels, owned / (variance + squared))  # (9)
        masks[view], appearances[view] = mask, appearance
    return replace(sprite, masks=masks, appearances=appearances)


def _average(pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean of `pixels` (T, h, w, C) over frames, with `weights` (T, h, w)."""
    weights = weights + EPSILON
    return np.einsum("thw,thwc->hwc", weights, pixels) / weights.sum(axis=0)[..., None]
