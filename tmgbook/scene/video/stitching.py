"""Carry identities across the windows of one shot."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, takewhile
from math import prod

import numpy as np
from scipy.optimize import linear_sum_assignment

from tmgbook.imaging.filters import compute_gradients, compute_squared_norm, find_edge
from tmgbook.layers.model import Layer
from tmgbook.layers.result import FitResult
from tmgbook.scene.config import CONFIG
from tmgbook.scene.objects.linking import link_tracklets


@dataclass(eq=False)
class Window:
    """A fit to some frames of a shot. `stitch_windows` sets the last two fields."""

    times: np.ndarray  # the frames' indices in the video
    result: FitResult
    core: slice = slice(None)  # the frames for which it gives the video's results
    identities: np.ndarray = field(init=False)  # for each of its labels, that of the object


def stitch_windows(windows: list[Window], get_frame: Callable) -> list[Window]:
    """Give one identity to the layers of an object in all the `windows`, which are in order.

    `get_frame` maps a frame's index in the video to its pixels.
    """
    for source, target in [*pairwise(windows), *pairwise(reversed(windows))]:
        carry_stopped_objects(source, target, get_frame)

    identity_count = 0
    for window in windows:
        count = len(window.result.layers)
        window.identities = np.r_[0, identity_count + 1 + np.arange(count)].astype(int)
        identity_count += count
    for earlier, later in pairwise(windows):
        overlap = len(np.intersect1d(earlier.times, later.times))
        old, new = match_labels(earlier.result.labels[-overlap:], later.result.labels[:overlap])
        later.identities[new] = earlier.identities[old]
        # Each window is least exact at its ends, so the handover is in the middle of the overlap.
        earlier.core = slice(earlier.core.start, len(earlier.times) - overlap + overlap // 2)
        later.core = slice(overlap // 2, None)

    if len(windows) > 1:  # an object may be hidden, or out of view, throughout an overlap
        frames = [(x, index) for x in windows for index in range(len(x.times))[x.core]]

        def get_pixels(position: int) -> np.ndarray:
            window, index = frames[position]
            return get_frame(window.times[index])

        def get_labels(position: int) -> np.ndarray:
            window, index = frames[position]
            return window.identities.take(window.result.labels[index])

        mapping = link_tracklets(get_pixels, get_labels, len(frames), identity_count)
        for window in windows:
            window.identities = mapping[window.identities].astype(int)
    return windows


def match_labels(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of labels that cover the same pixels in two labellings of the same frames."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    cells = np.ravel_multi_index((first.ravel(), second.ravel()), shape)
    shared = np.bincount(cells, minlength=prod(shape)).reshape(shape)
    ious = shared / (shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared + 1)
    ious[0] = ious[:, 0] = 0
    rows, columns = linear_sum_assignment(ious, maximize=True)
    is_match = ious[rows, columns] > CONFIG.min_overlap_iou
    return rows[is_match], columns[is_match]


def carry_stopped_objects(source: Window, target: Window, get_frame: Callable) -> None:
    """Extend into `target` each layer of the adjacent `source` that `target` took for background.

    An object that is at rest for a whole window is background there, but `source` has seen what
    lies behind it. The layer goes on while its pixels look more like itself than like that.
    """
    old, overlap = source.result, len(np.intersect1d(source.times, target.times))
    if not all((window.result.cameras == np.eye(3)).all() for window in (source, target)):
        return
    indices = list(range(len(target.times)))[:: 1 if source.times[0] < target.times[0] else -1]
    handover = int(np.searchsorted(source.times, target.times[indices[0]]))
    gains = np.float32(target.result.exposures)
    frame = get_frame(source.times[handover]) / gains[indices[0]]
    background = old.shots[0].background * np.float32(old.exposures[handover] / gains[indices[0]])

    def is_at_rest(region: np.ndarray, index: int) -> bool:
        free = region & (target.result.labels[index] == 0)
        pixels = get_frame(target.times[index])[free] / gains[index]
        own, behind = (np.abs(pixels - image[free]).sum() for image in (frame, background))
        return bool(own <= behind / 2)

    for label, layer in enumerate(old.layers, start=1):
        region = old.labels[handover] == label
        if (
            not region.any()
            or np.mean(target.result.labels[indices[0]][region] > 0) > CONFIG.min_overlap_iou
        ):
            continue
        # A ghost, which is a hole in a wrong background, has its outline in the background alone.
        outline = find_edge(region)
        if _sum_gradients(frame, outline) < _sum_gradients(background, outline):
            continue
        held = [*takewhile(partial(is_at_rest, region), indices)]
        if len(held) > overlap:
            target.result.shots[0].background[region | outline] = background[region | outline]
            still = layer.retimed(np.full(len(indices), handover))
            target.result = _add_layer(target.result, still, region, held)


def _add_layer(
    result: FitResult, layer: Layer, region: np.ndarray, indices: list[int]
) -> FitResult:
    """`result` with `layer` at the back, which owns the free pixels of `region` in `indices`."""
    label = len(result.layers) + 1
    labels = result.labels.astype(np.min_scalar_type(label), copy=False)
    for index in indices:
        labels[index][region & (labels[index] == 0)] = label
    layer = replace(layer, visible=np.isin(np.arange(len(labels)), indices), parent=None)
    layers, gains = [*result.layers, layer], [*result.layer_gains, 0]
    return replace(result, labels=labels, layers=layers, layer_gains=gains)


def _sum_gradients(image: np.ndarray, mask: np.ndarray) -> float:
    by_row, by_column = map(compute_squared_norm, compute_gradients(image))
    return float(np.sqrt(by_row + by_column)[mask].sum())
