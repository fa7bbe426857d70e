"""Link the end of one track to the start of another, by one assignment over all the pairs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from tmgbook.imaging.boxes import Box, get_full_box, pad_box
from tmgbook.imaging.filters import EPSILON
from tmgbook.imaging.warp import resize_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_bin_keys


@dataclass(frozen=True, eq=False)
class Endpoint:
    """A track's first or last few frames."""

    time: int
    position: np.ndarray
    velocity: np.ndarray
    side: float
    is_at_border: bool
    colours: dict[int, float]  # the fraction of its pixels in each bin
    texture: np.ndarray  # a thumbnail of its brightness, with zero mean and unit norm


def link_tracklets(
    get_frame: Callable, get_labels: Callable, frame_count: int, max_label: int
) -> np.ndarray:
    """A map from each label up to `max_label` to one label for its chain of linked tracks.

    `get_frame` and `get_labels` map a frame's index to its pixels (H, W, C) and its labels (H, W).
    """
    boxes: dict[int, dict[int, Box]] = defaultdict(dict)
    for time in range(frame_count):
        for label, box in enumerate(ndimage.find_objects(get_labels(time)), start=1):
            if box:
                boxes[label][time] = box
    keys, mapping = list(boxes), np.arange(max_label + 1, dtype=np.min_scalar_type(max_label))
    starts, stops = (
        [
            _describe_endpoint(get_frame, get_labels, key, [*boxes[key].items()][::step])
            for key in keys
        ]
        for step in (1, -1)
    )
    costs = np.zeros((len(keys), len(keys)))  # less the cost of leaving both ends unlinked
    for first, second in np.ndindex(costs.shape):
        if starts[first].time < starts[second].time and stops[first].time < stops[second].time:
            cost = compute_link_cost(stops[first], starts[second])
            costs[first, second] = min(cost - CONFIG.max_link_cost, 0)
    for first, second in zip(*linear_sum_assignment(costs), strict=True):
        if costs[first, second] < 0:
            mapping[mapping == mapping[keys[second]]] = mapping[keys[first]]
    return mapping


def compute_link_cost(stop: Endpoint, start: Endpoint) -> float:
    """The negative log-likelihood, up to a constant, that `start` continues `stop`."""
    gap = start.time - stop.time
    if not -CONFIG.max_track_age / 4 <= gap <= CONFIG.window_frames:
        return np.inf
    shared = stop.colours.keys() & start.colours.keys()
    similarity = sum((stop.colours[key] * start.colours[key]) ** 0.5 for key in shared)
    colour_cost = -CONFIG.max_link_cost * np.log(similarity + EPSILON)
    # The velocity is a random walk, so the error of an extrapolation grows with the gap.
    variance = 1 + (2 * CONFIG.motion_sigma * gap) ** 2
    velocity = (stop.velocity + start.velocity) / 2 / (1 + abs(gap) / CONFIG.max_track_age)
    error = stop.position + gap * velocity - start.position
    squared = error @ error / max(stop.side, start.side) ** 2
    cost = squared / (2 * variance) + np.log(variance)
    if stop.is_at_border and start.is_at_border:
        # An object that has left may return anywhere, and then only its texture identifies it.
        mismatch = 1 - stop.texture @ start.texture
        cost = min(cost, CONFIG.max_link_cost * (1 / 2 + 4 * mismatch))
    return colour_cost + cost


def _describe_endpoint(
    get_frame: Callable, get_labels: Callable, label: int, boxes: list[tuple[int, Box]]
) -> Endpoint:
    """The endpoint at which `boxes`, a list of (time, box), begins."""
    regions = [
        (time, box, get_labels(time)[box] == label) for time, box in boxes[: CONFIG.max_track_age]
    ]
    centres = [
        np.argwhere(x).mean(axis=0) + (box[0].start, box[1].start) for _, box, x in regions[:6]
    ]
    keys = np.hstack([compute_bin_keys(get_frame(time)[box])[x] for time, box, x in regions[::2]])
    bins, counts = np.unique_counts(keys)
    # The largest region may be too large, and the first few are cut off by the border.
    time, box, region = sorted(regions, key=lambda entry: entry[2].sum())[len(regions) * 3 // 4]
    brightness = get_frame(time)[box][..., 0]
    texture = resize_image((brightness - brightness[region].mean()) * region, (8, 8)).ravel()
    shape = get_labels(time).shape
    padded, full = pad_box(boxes[0][1], 2, shape), get_full_box(shape)
    return Endpoint(
        boxes[0][0],
        centres[0],
        (centres[-1] - centres[0]) / (boxes[len(centres) - 1][0] - boxes[0][0] or 1),
        region.sum() ** 0.5,
        any(a.start == b.start or a.stop == b.stop for a, b in zip(padded, full, strict=True)),
        dict(zip(bins.tolist(), (counts / len(keys)).tolist(), strict=True)),
        texture / (np.linalg.norm(texture) + EPSILON),
    )
