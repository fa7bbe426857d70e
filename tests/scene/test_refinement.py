"""The steps of the refinement stage: the M-step, the depth order and alpha matting."""

from dataclasses import replace

import numpy as np
import pytest
from scene.synthetic import FRAME_COUNT, LARGE, OPTIONS, SMALL, make_texture, render_patches

from tmgbook.layers.model import Layer
from tmgbook.scene.densities import normalize_histogram
from tmgbook.scene.inference import InstanceMask
from tmgbook.scene.refinement import em
from tmgbook.scene.refinement.depth import sort_by_depth
from tmgbook.scene.refinement.matting import estimate_alpha
from tmgbook.scene.refinement.poses import update_poses
from tmgbook.scene.refinement.sprite import Sprite, update_template

MARGIN = 3  # pixels of padding around a true template


def make_sprite(label, patch, frames):
    """A sprite with the true template and poses of `patch`, and its unoccluded instance masks."""
    ones = np.ones_like(patch.appearance)
    poses = np.zeros((FRAME_COUNT, 6))
    poses[:, 0], poses[:, 1] = patch.top, patch.lefts
    return Sprite(
        label=label,
        parent=None,
        masks=np.pad(ones, MARGIN)[None],
        appearances=np.pad(patch.appearance, MARGIN, "edge")[None, ..., None],
        origin=np.full(2, float(MARGIN)),
        poses=poses,
        views=np.zeros(FRAME_COUNT, int),
        instances={time: InstanceMask(box, ones, ones, 0) for time, box in patch.boxes.items()},
        histogram=normalize_histogram(np.ones(frames.bin_count), frames.channels),
        rigidity=0.9,
        sigma_bounds=(0.01, 0.05),
    )


def make_scene(*patches):
    """The scene of `patches`, listed front to back, after an E-step; and the true labels."""
    segmentation, labels = render_patches(*patches)
    sprites = [make_sprite(k, x, segmentation.frames) for k, x in enumerate(patches, start=1)]
    return em.run_e_step(em.Scene(segmentation, sprites)), labels


def test_template_update_is_8_and_9_over_the_visible_pixels():
    scene, labels = make_scene(SMALL, LARGE)
    rear = scene.sprites[1]
    perturbed = replace(rear, masks=0.6 * rear.masks, appearances=rear.appearances + 0.02)
    updated = update_template(scene.segmentation.frames, perturbed, np.float32(labels != 1))
    top, left = updated.origin.round().astype(int)
    interior = np.s_[top + 1 : top + 21, left + 1 : left + 19]
    assert updated.masks[0][interior].min() > 0.9
    assert updated.masks.sum() == pytest.approx(LARGE.appearance.size, rel=0.05)
    errors = updated.appearances[0][interior][..., 0] - LARGE.appearance[1:-1, 1:-1]
    assert np.abs(errors).mean() < 0.01


def test_pose_update_removes_subpixel_errors():
    scene, labels = make_scene(SMALL, LARGE)
    rear = scene.sprites[1]
    poses = rear.poses.copy()
    poses[:, :2] += np.random.default_rng(0).choice([-0.6, 0.6], (FRAME_COUNT, 2))
    frames, visible = scene.segmentation.frames, np.float32(labels != 1)
    updated = update_poses(frames, replace(rear, poses=poses), visible, can_stretch=True)
    np.testing.assert_allclose(updated.poses[:, :2], rear.poses[:, :2], atol=0.25)


@pytest.mark.parametrize(
    "patches", [(SMALL, LARGE), (LARGE, SMALL)], ids=["small_in_front", "large_in_front"]
)
def test_depth_order_is_recovered_and_raises_the_bound(patches):
    scene, _ = make_scene(*patches)
    swapped = em.run_e_step(replace(scene, sprites=scene.sprites[::-1]))
    for initial in scene, swapped:
        sprites = sort_by_depth(scene.segmentation.frames, initial.sprites)
        assert [sprite.label for sprite in sprites] == [1, 2]
    assert em.run_e_step(replace(swapped, sprites=sprites)).bounds[-1] > swapped.bounds[-1]


def test_em_corrects_the_depth_order_and_recovers_the_instance_masks():
    scene, labels = make_scene(SMALL, LARGE)
    swapped = em.run_e_step(em.Scene(scene.segmentation, scene.sprites[::-1]))
    fitted = em.run_until_converged(swapped, OPTIONS)
    assert [sprite.label for sprite in fitted.sprites] == [1, 2]
    for sprite in fitted.sprites:
        expected = np.count_nonzero(labels == sprite.label, axis=(1, 2))
        np.testing.assert_allclose(sprite.areas, expected, rtol=0.05)


def test_matting_recovers_the_alpha_of_blended_edge_pixels():
    background = make_texture((40, 100), sigma=0.5)[..., None]
    alpha = np.zeros((14, 14), np.float32)
    alpha[2:-2, 2:-2], alpha[3:-3, 3:-3] = 0.3, 1
    frames = np.tile(background, (80, 1, 1, 1))
    for time, frame in enumerate(frames):
        crop = frame[10:24, time : time + 14, 0]
        crop += alpha * (1 - crop)
    poses = np.column_stack([np.full(80, 10.0), np.arange(80), np.zeros(80)])
    masks, colours = np.float32(alpha[None] > 0), np.ones((1, 1, 14, 14))
    layer = Layer(masks, colours, 0.01, np.zeros(2), poses, np.ones(80, bool), np.zeros(80, int))
    labels = np.zeros(frames.shape[:3], np.uint8)
    matted = estimate_alpha(layer, frames, lambda _: background, labels, 1)
    np.testing.assert_allclose(matted.mask, alpha, atol=0.07)
