"""Update a track's template with one frame, split it, or merge two."""

from dataclasses import replace

import cv2
import numpy as np

from tmgbook.imaging.boxes import get_full_box, pad_box
from tmgbook.imaging.filters import estimate_variance, multiply_channels, premultiply_alpha
from tmgbook.imaging.warp import build_box_matrix, warp_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.objects.track import Rendering, Template, Track


def update_template(
    track: Track,
    frames: FrameSequence,
    time: int,
    rendering: Rendering,
    owned: np.ndarray,
    observed: np.ndarray,
    rate: float,
) -> Template:
    """Add frame `time` to the sums. `owned` is z s and `observed` is z, in the rendering's box.

    Old sums decay at `rate`, but only where there are new ones, so a hidden part is remembered.
    """
    old, box = track.template, rendering.box
    inverse = np.linalg.inv(track.matrix) @ build_box_matrix(box)
    canvas = get_full_box(old.mask.shape)
    sums = warp_image(premultiply_alpha(frames.pixels[time][box], owned), inverse, canvas)
    counts = warp_image(observed, inverse, canvas)
    retention = 1 - rate * counts
    squared = rendering.squared + CONFIG.noise_sigma**2
    variance = estimate_variance(squared, owned * rendering.mask)
    return Template(
        multiply_channels(old.sums, retention) + sums,
        old.counts * retention + counts,
        old.origin,
        (1 - rate / 2) * old.colour_counts + frames.count_colours(time, box, owned),
        old.variance + rate * (variance - old.variance),
    ).crop()


def split_template(template: Template) -> list[Template]:
    """One template for each connected component of the mask, the largest first."""
    core = np.uint8(template.mask > template.mask.max() / 3)
    count, components = cv2.connectedComponents(core)
    areas = np.bincount(components.ravel(), core.ravel(), count)
    order = np.argsort(-areas)
    order = order[areas[order] >= max(CONFIG.min_area, CONFIG.min_birth_ratio * areas.max())]
    if len(order) < 2:
        return [template]
    distances = [cv2.distanceTransform(np.uint8(components != k), cv2.DIST_L1, 3) for k in order]
    nearest = np.argmin(distances, axis=0)
    return [
        replace(template, sums=multiply_channels(template.sums, np.float32(nearest == k))).crop()
        for k in range(len(order))
    ]


def merge_tracks(host: Track, piece: Track) -> Track:
    """`host`, with the template of `piece` added where it lies in the same frame."""
    first, second = host.template, piece.template
    matrix = np.linalg.inv(host.matrix) @ piece.matrix
    margin = max(second.mask.shape)
    canvas = pad_box(get_full_box(first.mask.shape), margin)
    sums = warp_image(premultiply_alpha(first.appearance, first.mask), np.eye(3), canvas)
    sums += warp_image(premultiply_alpha(second.appearance, second.mask), matrix, canvas)
    counts = np.maximum(sums[..., -1], 1)
    colour_counts, origin = first.colour_counts + second.colour_counts, first.origin + margin
    template = Template(4 * sums, 4 * counts, origin, colour_counts, first.variance)  # 4 frames
    return replace(host, template=template.crop())
