"""Join an object's layers from several windows into one, with the template of the best."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.filters import EPSILON
from tmgbook.imaging.warp import build_pose_matrices, warp_image
from tmgbook.layers.model import Layer

type ObjectKey = tuple[int, int]  # the index of a shot, and an identity in that shot


@dataclass(frozen=True, eq=False)
class Segment:
    """An object's layer in one window."""

    layer: Layer
    times: np.ndarray  # the window's frames in the video
    core: slice  # those for which it gives the video's results
    gain: float
    parent: ObjectKey | None  # the object that it hangs on


def join_segments(segments: list[Segment], count: int) -> Layer:
    """One layer for a video of `count` frames.

    The templates are registered by their centroids and areas, so no error of position or size
    accumulates over the windows. The angle is continuous from each window to the next.
    """
    segments = sorted(segments, key=lambda x: x.times[x.layer.visible][0])
    offsets = [0.0]  # degrees, that are added to each segment's angles
    for earlier, later in pairwise(segments):
        time = later.times[later.core][later.layer.visible[later.core]][0]
        old, new = (np.interp(time, x.times, x.layer.poses[:, 2]) for x in (earlier, later))
        offsets.append(offsets[-1] + old - new)
    best = max(range(len(segments)), key=lambda index: segments[index].gain)
    reference = segments[best]
    nearest = np.searchsorted(reference.times, np.arange(count)).clip(max=len(reference.times) - 1)
    joined = replace(reference.layer.retimed(nearest), visible=np.zeros(count, bool))
    assert joined.stretches is not None
    for segment, offset in zip(segments, offsets, strict=True):
        layer = segment.layer
        if segment is not reference:
            layer = _replace_template(layer, reference.layer, offset - offsets[best])
        layer = layer.retimed(np.arange(len(segment.times))[segment.core])
        is_used = layer.visible | ~joined.visible[segment.times[segment.core]]
        for name in "poses", "stretches", "views", "visible":
            getattr(joined, name)[segment.times[segment.core][is_used]] = getattr(layer, name)[
                is_used
            ]
    return joined


def _replace_template(layer: Layer, reference: Layer, degrees: float) -> Layer:
    """`layer`'s motion with the template of `reference`, which is turned by `degrees`."""
    scale = (layer.mask.sum() / (reference.mask.sum() + EPSILON)) ** 0.5
    pose = np.r_[layer.origin + layer.centre, degrees]
    to_layer = build_pose_matrices(reference.origin + reference.centre, pose, scale * np.eye(2))
    matrices = build_pose_matrices(layer.origin, layer.poses, layer.stretches) @ to_layer
    positions = (matrices @ [*reference.origin, 1])[:, :2]
    poses = np.column_stack([positions, layer.poses[:, 2] + degrees])
    stretches = build_pose_matrices(np.zeros(2), poses)[:, :2, :2].mT @ matrices[:, :2, :2]

    masks = np.array([warp_image(x, to_layer, get_full_box(layer.shape)) for x in reference.masks])
    similar_views = np.array([np.abs(masks - x).sum(axis=(1, 2)).argmin() for x in layer.masks])
    views = similar_views[layer.views]
    return replace(reference, poses=poses, stretches=stretches, views=views, visible=layer.visible)
