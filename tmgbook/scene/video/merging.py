"""Merge the results of stitched windows into those of the video."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tmgbook.layers.result import FitResult, Shot
from tmgbook.scene.refinement.depth import order_front_to_back
from tmgbook.scene.video.mosaic import join_panoramas
from tmgbook.scene.video.segments import ObjectKey, Segment, join_segments
from tmgbook.scene.video.stitching import Window


def merge_windows(shots: list[list[Window]], count: int, max_layers: int | None) -> FitResult:
    """The result for a video of `count` frames, from the windows of each of its `shots`.

    It has the `max_layers` objects that gain most. The windows' labels are consumed.
    """
    windows = [window for shot in shots for window in shot]
    levels = [level for shot in shots for level in _chain_exposures(shot)]
    keys = [
        [(index, identity) for identity in window.identities[1:].tolist()]
        for index, shot in enumerate(shots)
        for window in shot
    ]
    segments = _collect_segments(windows, keys, levels)
    ranked = sorted(segments, key=lambda key: -sum(segment.gain for segment in segments[key]))
    selected = _sort_by_depth(ranked[:max_layers], keys)
    indices = {key: index for index, key in enumerate(selected)}
    layers = []
    for key in selected:
        parent = max(segments[key], key=lambda segment: segment.gain).parent
        parent_index = indices.get(parent) if parent else None
        layers.append(replace(join_segments(segments[key], count), parent=parent_index))

    panoramas: list[Shot] = []
    cameras, shot_indices = np.zeros((count, 3, 3)), np.zeros(count, int)
    for shot in shots:
        for panorama, times, matrices in join_panoramas(shot, _chain_exposures(shot)):
            cameras[times], shot_indices[times] = matrices, len(panoramas)
            panoramas.append(panorama)

    shape, exposures = windows[0].result.labels.shape[1:], np.ones(count)
    labels = np.zeros((count, *shape), np.min_scalar_type(len(layers)))
    for window, window_keys, level in zip(windows, keys, levels, strict=True):
        mapping = np.array([0, *(indices.get(key, -1) + 1 for key in window_keys)], labels.dtype)
        times, result = window.times[window.core], window.result
        for time, image in zip(times, result.labels[window.core], strict=True):
            labels[time] = mapping.take(image)
        exposures[times] = level * result.exposures[window.core]
        window.result = replace(result, labels=labels[:0])

    # A frame that is in no window takes the camera of the last one before it that is.
    fitted = np.unique(np.hstack([window.times for window in windows]))
    sources = fitted[np.searchsorted(fitted, np.arange(count), side="right").clip(1) - 1]
    weights = [len(window.times) for window in windows]
    bounds = [window.result.bounds for window in windows]
    padded_bounds = [np.pad(x, (0, max(map(len, bounds)) - len(x)), "edge") for x in bounds]
    return FitResult(
        panoramas,
        shot_indices[sources],
        float(np.median([window.result.sigma for window in windows])),
        cameras[sources],
        layers,
        labels,
        exposures,
        excluded=np.setdiff1d(np.arange(count), fitted).tolist(),
        bounds=np.average(padded_bounds, 0, weights).tolist(),
        explained=float(np.average([window.result.explained for window in windows], 0, weights)),
    )


def _chain_exposures(windows: list[Window]) -> list[float]:
    """How much brighter each window's model is than that of the shot."""
    steps = [1.0]
    for earlier, later in pairwise(windows):
        handover = later.core.start
        index = np.searchsorted(earlier.times, later.times[handover])
        steps.append(earlier.result.exposures[index] / later.result.exposures[handover])
    levels = np.cumprod(steps)
    return (levels / np.median(levels)).tolist()


def _collect_segments(
    windows: list[Window], keys: list[list[ObjectKey]], levels: list[float]
) -> dict[ObjectKey, list[Segment]]:
    """The layers of each object that is visible in the core of a window."""
    segments = defaultdict(list)
    for window, window_keys, level in zip(windows, keys, levels, strict=True):
        result = window.result
        for key, layer, gain in zip(window_keys, result.layers, result.layer_gains, strict=True):
            if layer.visible[window.core].any():
                parent = None if layer.parent is None else window_keys[layer.parent]
                layer = replace(layer, colours=layer.colours / np.float32(level))
                segments[key].append(Segment(layer, window.times, window.core, gain, parent))
    return segments


def _sort_by_depth(selected: list[ObjectKey], keys: list[list[ObjectKey]]) -> list[ObjectKey]:
    """The `selected` objects from front to back, by a vote of each window's order of `keys`."""
    indices = {key: index for index, key in enumerate(sorted(selected))}
    votes = np.zeros((len(selected), len(selected)))
    for window_keys in keys:
        order = [indices[key] for key in window_keys if key in indices]
        votes[np.ix_(order, order)] += np.triu(np.ones((len(order), len(order))), 1)
    return [sorted(selected)[index] for index in order_front_to_back(votes - votes.T)]
