"""Alpha matting: a rigid layer's edges, to a fraction of a pixel.

A pixel on an edge is a blend, x = a f + (1 - a) b. It differs from the background even when a is
small, so EM gives it to the object. But as the object moves b changes and f does not, so the slope
of x against b, over the frames, is 1 - a.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.filters import EPSILON, compute_squared_norm, find_edge
from tmgbook.imaging.warp import build_pose_matrices, warp_image
from tmgbook.layers.model import Layer
from tmgbook.scene.config import CONFIG


def estimate_alpha(
    layer: Layer, frames: np.ndarray, render_background: Callable, labels: np.ndarray, label: int
) -> Layer:
    """The `layer` with a on the edges of its masks.

    Args:
        render_background: from a frame's index to b in that frame.
        labels: (T, H, W), in which the layer has `label`. Pixels of other layers are ignored.
    """
    inverses = np.linalg.inv(build_pose_matrices(layer.origin, layer.poses, layer.stretches))
    sums = np.zeros((len(layer.masks), 6, *layer.shape))
    for time in np.flatnonzero(layer.visible).tolist():
        images = frames[time], render_background(time)
        channels = [cv2.extractChannel(image, image.shape[2] // 2) for image in images]
        is_usable = (labels[time] == 0) | (labels[time] == label)
        errors = compute_squared_norm(images[0] - images[1])
        stack = cv2.merge([*channels, errors, is_usable.astype(np.float32)])
        x, b, error, weight = cv2.split(
            warp_image(stack, inverses[time], get_full_box(layer.shape))
        )
        terms = np.array([weight, x, b, x * b, b * b, error])
        sums[layer.views[time]] += (weight > 1 - 1e-3) * terms
    x, b, xb, bb, error = np.moveaxis(sums[:, 1:] / (sums[:, :1] + EPSILON), 1, 0)
    # Ridge regression. Where b hardly varies, a is the contrast with b over that further inside.
    ridge = (3 * CONFIG.noise_sigma) ** 2
    interior_error = ndimage.maximum_filter(error, (1, 3, 3))
    prior = layer.masks * np.sqrt(error / (interior_error + EPSILON))
    slope = (xb - x * b + ridge * (1 - prior)) / (bb - b * b + ridge)
    edges = np.array([find_edge(mask > 0.5) for mask in layer.masks])
    masks = np.where(edges, (1 - slope).clip(0, 1), layer.masks)
    return replace(layer, masks=masks.astype(np.float32))


def relabel_edges(labels: np.ndarray, layer: Layer, label: int) -> None:
    """Give `label` to the edge pixels that the `layer` covers by over half, in place."""
    for time, box, (mask,) in layer.placed(layer.masks[None], labels.shape[1:]):
        patch = labels[time][box]
        if patch.size:
            edge = find_edge(patch == label) & find_edge(mask >= 0.5)  # spares a loose limb
            patch[edge & (patch == label) & (mask < 0.5)] = 0
            patch[edge & ((patch == 0) | (patch > label)) & (mask >= 0.5)] = label
