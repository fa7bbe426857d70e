"""The temporal TMG: a Markov chain over (cluster, transformation), smoothed by `tmgbook.hmm`."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from tmgbook import hmm
from tmgbook.mixture.model import MAX_POSTERIOR, Parameters, Statistics
from tmgbook.mixture.operator import Operator

MAX_DENSE_TRANSFORMS = 3000  # L, for a dense (L, L) transition matrix
SELF_TRANSITION_PROBABILITY = 0.9  # the initial probability of keeping the cluster


def check_size(operator: Operator, n_frames: int, n_clusters: int) -> None:
    """Raise ValueError if a chain over `n_frames` and `n_clusters` would use too much memory."""
    n_transforms = operator.n_transforms
    is_too_dense = n_transforms > MAX_DENSE_TRANSFORMS and not operator.cyclic
    if is_too_dense or n_frames * n_clusters * n_transforms > MAX_POSTERIOR:
        raise ValueError(
            f"A chain is limited to {MAX_POSTERIOR:,} frames x clusters x transformations, "
            f"and to {MAX_DENSE_TRANSFORMS:,} transformations except for all_shifts(); got "
            f"{n_frames} x {n_clusters} x {n_transforms}. Use fewer or smaller frames, lower "
            "n_clusters, or use fewer transformations."
        )


@lru_cache(maxsize=4)
def compute_pose_differences(operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pose differences of `operator`, and the index of each pair's, (L, L)."""
    poses = operator.gammas.poses
    if operator.cyclic:  # each difference is itself a pose, and (L, L) would be too large
        return poses, np.zeros((0, 0), int)
    differences = (poses - poses[:, None]).reshape(-1, poses.shape[1]).round(9) + 0
    distinct, indices = np.unique(differences, axis=0, return_inverse=True)
    return distinct, indices.reshape(len(poses), -1)


def with_chain(parameters: Parameters, operator: Operator) -> Parameters:
    """Return `parameters` with initial `switches` and `steps` for the poses of `operator`.

    Clusters tend to persist, and small pose differences are more probable than large ones.
    """
    differences, n_clusters = compute_pose_differences(operator)[0], len(parameters.weights)
    spacing = np.where(differences != 0, np.abs(differences), np.inf).min(axis=0)
    steps = (1 + np.square(differences / spacing).sum(axis=1) / 2) ** -2.0
    switches = SELF_TRANSITION_PROBABILITY * np.eye(n_clusters)
    switches += (1 - SELF_TRANSITION_PROBABILITY) / n_clusters
    return replace(parameters, switches=switches, steps=steps / steps.sum())


def build_transitions(operator: Operator, steps: np.ndarray) -> hmm.Transitions:
    """The transition operator for the poses of `operator`, with the weights `steps`."""
    if operator.cyclic:
        return hmm.CyclicTransitions(steps.reshape(operator.image_shape[:2]))
    return hmm.DenseTransitions(steps, compute_pose_differences(operator)[1])


def update_transitions(parameters: Parameters, sums: Statistics) -> Parameters:
    """The chain's M-step: `parameters` with the normalised transition counts of `sums`."""
    switches = np.add(sums.switches, hmm.JUMP_PROBABILITY)
    switches /= switches.sum(axis=1, keepdims=True)
    steps = np.add(sums.steps, hmm.JUMP_PROBABILITY**2)
    return replace(parameters, switches=switches, steps=steps / steps.sum())
