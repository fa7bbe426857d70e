"""The order of depth, from which of two sprites better explains the pixels that both cover."""

import itertools

import numpy as np

from tmgbook.imaging.boxes import copy_to_box
from tmgbook.imaging.filters import EPSILON
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.refinement.sprite import Sprite


def sort_by_depth(frames: FrameSequence, sprites: list[Sprite]) -> list[Sprite]:
    """The `sprites` from front to back."""
    odds = np.zeros((len(sprites), len(sprites)))
    for (row, first), (column, second) in itertools.combinations(enumerate(sprites), 2):
        odds[row, column] = _compute_front_odds(frames, first, second)
    return [sprites[index] for index in order_front_to_back(odds - odds.T)]


def order_front_to_back(odds: np.ndarray) -> list[int]:
    """An order of layers, from the log `odds` that each row's is in front of each column's."""
    losses, order = -odds.clip(max=0), []
    totals = losses.sum(axis=1)
    for _ in odds:  # take the layer that loses least by going in front of the rest
        order.append(int(totals.round(6).argmin()))
        totals -= losses[:, order[-1]]
        totals[order[-1]] = np.inf
    return order


def _compute_front_odds(frames: FrameSequence, first: Sprite, second: Sprite) -> float:
    """The log odds that `first` is in front of `second`, from about ten frames of overlap."""
    boxes = {
        time: (first.instances[time].box, second.instances[time].box)
        for time in sorted(first.instances.keys() & second.instances.keys())
        if first.areas[time] and second.areas[time]
    }
    times = [
        time
        for time, pair in boxes.items()
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(*pair, strict=True))
    ]
    total = 0.0
    for time in times[:: len(times) // 10 + 1]:
        one, other = (sprite.compute_component(frames, time) for sprite in (first, second))
        assert one and other
        own, rival = (np.log((x.density + EPSILON) / (x.cover + EPSILON)) for x in (one, other))
        overlap = (one.cover * copy_to_box(other.cover, other.box, one.box) + 1e-3) ** 4
        # A limb is usually in front of its parent. Of two objects, the nearer reaches lower.
        prior = int(first.parent == second.label) - int(second.parent == first.label)
        prior = prior or np.sign(boxes[time][0][0].stop - boxes[time][1][0].stop) / 2
        total += np.vdot(overlap, own - copy_to_box(rival, other.box, one.box) + prior)
    return total
