"""A fitted scene's results, at the size of the frames that were given."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.imaging.boxes import Shape, get_full_box
from tmgbook.imaging.filters import (
    estimate_sigma,
    premultiply_alpha,
    sharpen_image,
    unpremultiply_alpha,
)
from tmgbook.imaging.warp import (
    build_box_matrix,
    build_pose_matrices,
    build_resize_matrix,
    compute_footprint,
    resize_image,
    warp_image,
)
from tmgbook.layers.model import Layer
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_background_weight
from tmgbook.scene.foreground.panorama import build_panorama
from tmgbook.scene.foreground.segmentation import Segmentation
from tmgbook.scene.objects.fragments import remove_specks
from tmgbook.scene.refinement.em import Scene
from tmgbook.scene.refinement.matting import estimate_alpha, relabel_edges
from tmgbook.scene.refinement.sprite import Sprite


def export_layers(
    scene: Scene, frames: np.ndarray, render_background: Callable
) -> tuple[list[Layer], np.ndarray, list[float]]:
    """The layers, their labels in `frames` (T, H, W, C), and the gain of each.

    `render_background` maps a frame's index to b in that frame.
    """
    sprites = [sprite for sprite in scene.sprites if sprite.areas.max() > 1]
    labels = export_labels(replace(scene, sprites=sprites), frames.shape[1:3])
    indices, layers = {sprite.label: index for index, sprite in enumerate(sprites)}, []
    for label, sprite in enumerate(sprites, start=1):
        layer = export_layer(sprite, scene.segmentation.frames.shape, frames)
        if sprite.is_rigid:
            layer = estimate_alpha(layer, frames, render_background, labels, label)
            relabel_edges(labels, layer, label)
        layers.append(replace(layer, parent=indices.get(sprite.parent or 0)))
    return layers, labels, [sprite.gain for sprite in sprites]


def export_labels(scene: Scene, shape: Shape) -> np.ndarray:
    """(T, *shape): 0 for the background, and k for the k-th sprite."""
    dtype = np.min_scalar_type(len(scene.sprites))
    labels = np.empty((len(scene.segmentation.frames), *shape), dtype)
    # A template vouches for the slivers of a rigid object that is mostly hidden.
    rigid = [label for label, sprite in enumerate(scene.sprites, start=1) if sprite.is_rigid]
    for time, foreground in enumerate(scene.segmentation.foreground):
        owners, best = np.zeros(foreground.shape, np.uint16), np.zeros_like(foreground)
        for label, sprite in enumerate(scene.sprites, start=1):
            if instance := sprite.instances.get(time):
                owners[instance.box][instance.responsibility > best[instance.box]] = label
                np.maximum(best[instance.box], instance.responsibility, out=best[instance.box])
        owners = cv2.resize(owners, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        labels[time] = owners * (resize_image(foreground, shape) > 0.5)
        remove_specks(labels[time], rigid)
    return labels


def export_background(
    segmentation: Segmentation, frames: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """b, which of its pixels were observed, and the matrices from it to `frames` (T, H, W, C)."""
    valid, shape = segmentation.frames.valid, frames.shape[1:3]
    dilated = (cv2.dilate(q, np.ones((3, 3), np.uint8)) for q in segmentation.foreground)
    weights = (resize_image(compute_background_weight(q) * valid, shape) for q in dilated)
    panorama = build_panorama(frames, weights, segmentation.camera)
    background, total = unpremultiply_alpha(panorama.sums)
    observed = total > min(1, total.max()) / 2
    return fill_nearest(background, observed), observed, np.linalg.inv(panorama.matrices)


def export_layer(sprite: Sprite, working_shape: Shape, frames: np.ndarray) -> Layer:
    """A `sprite` that was fitted at `working_shape`, with f relearned by (9) from `frames`."""
    scaling = build_resize_matrix(working_shape, frames.shape[1:])
    shape = tuple(np.ceil(scaling.diagonal()[:2] * sprite.shape).astype(int))
    matrices, canvas = scaling @ sprite.matrices @ np.linalg.inv(scaling), get_full_box(shape)
    sums = np.zeros((len(sprite.masks), *shape, frames.shape[3] + 1), np.float32)
    samples = []
    for time, instance in sprite.instances.items():
        matrix = scaling @ build_box_matrix(instance.box)
        box = compute_footprint(matrix, instance.responsibility.shape, frames.shape[1:])
        weights = warp_image(instance.appearance_weights, matrix, box)
        inverse = np.linalg.inv(matrices[time]) @ build_box_matrix(box)
        pixels = sharpen_image(frames[time][box], inverse, 2)  # errors of pose add to the blur
        warped = warp_image(premultiply_alpha(pixels, weights), inverse, canvas)
        sums[sprite.views[time]] += warped
        samples.append((sprite.views[time], *unpremultiply_alpha(warped[::3, ::3].copy())))
    means = map(unpremultiply_alpha, sums)
    appearances = np.array(
        [fill_nearest(mean, total > CONFIG.min_outlier_fraction) for mean, total in means]
    )
    residuals = [(x - appearances[view, ::3, ::3])[weight > 0.5] for view, x, weight in samples]

    origin = (scaling @ [*sprite.origin, 1])[:2]
    poses = np.column_stack([(matrices @ [*origin, 1])[:, :2], sprite.poses[:, 2]])
    return Layer(
        np.array([warp_image(mask, scaling, canvas) for mask in sprite.masks]),
        np.moveaxis(appearances, -1, 0),
        estimate_sigma(np.concatenate(residuals), sprite.sigma_bounds[0]),
        origin,
        poses,
        sprite.areas > 0.5,
        sprite.views,
        stretches=build_pose_matrices(origin, poses)[:, :2, :2].mT @ matrices[:, :2, :2],
    )


def fill_nearest(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`image` with each pixel that is not `known` copied from the nearest that is."""
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return image[*nearest]
