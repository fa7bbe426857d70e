"""Track an object while learning it: section 3.2, equation (12)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tmgbook.layers.learning import Sums, e_step, m_step
from tmgbook.layers.model import Evidence, Layer
from tmgbook.layers.search import Template, find_best_poses, offset_pose

SIGMA = 0.07  # σ_f while tracking, as a fraction of the intensity range


def track(
    matching: Evidence, learning: Evidence, layer: Layer, steps: np.ndarray
) -> Iterator[Layer]:
    """Track a layer from frame 0, and yield its current estimate after each frame.

    Args:
        matching: the data for (12), whose weights w select the unexplained pixels.
        learning: the data for (8) and (9), with the weights z.
        layer: the initial estimate.
        steps: the pose offsets to search between consecutive frames.
    """
    sums = first_sums(layer)
    yield layer
    for time in range(1, len(layer.poses)):
        candidates = offset_pose(layer.poses[time - 1], steps, layer.centre)
        poses, _ = find_best_poses(matching, time, Template.of(layer, least=0.1), candidates)
        layer, sums = absorb(learning, layer, sums, time, poses[0])
        yield layer


def first_sums(layer: Layer) -> Sums:
    """Initialise the sums in (8) and (9), with `layer` weighted as one frame."""
    ones = np.ones_like(layer.masks)
    return Sums(ones, layer.masks, layer.masks, layer.masks * layer.colours, 0.0)


def absorb(
    evidence: Evidence, layer: Layer, sums: Sums, time: int, pose: np.ndarray
) -> tuple[Layer, Sums]:
    """Add frame `time` of `evidence`, at `pose`, to `sums`, and update `layer` by (8) and (9).

    This is incremental EM. The paper instead repeats the E-step for every earlier frame, which is
    the N² term in its cost.
    """
    poses, visible = layer.poses.copy(), layer.visible.copy()
    poses[time], visible[time] = pose, True
    layer = replace(layer, poses=poses, visible=visible)
    sums += e_step(evidence.lifted(layer, np.array([time])), layer)
    return replace(m_step(layer, sums, SIGMA), sigma=layer.sigma), sums
