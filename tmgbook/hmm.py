"""Forward-backward for a hidden Markov model whose state is a (cluster, pose) pair.

The cluster and the pose change independently. The weight D[l, l'] of a step from pose l to pose l'
depends only on their difference, and is normalised over l'. The initial state is uniform.
Sizes: T frames, C clusters, L poses. For one cluster and A cyclic angles:

    forward_backward(log_emissions[:, None], CyclicTransitions(weights)).posterior[:, 0]  # (T, A)
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import fft

JUMP_PROBABILITY = 1e-6  # of a jump to a uniformly random pose, so that no path is impossible


class Transitions(Protocol):
    """The matrix D as a linear operator on arrays (..., L)."""

    weights: np.ndarray  # one for each pose difference

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return `values` @ D."""

    def apply_transpose(self, values: np.ndarray) -> np.ndarray:
        """Return `values` @ D'."""

    def correlate(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Sum `source`[i, l] `target`[i, l'] over i and over the (l, l') of each difference."""


class DenseTransitions:
    """D[l, l'] = `weights`[`difference_indices`[l, l']], for any set of poses."""

    def __init__(self, weights: np.ndarray, difference_indices: np.ndarray) -> None:
        self.weights, self.difference_indices = weights, difference_indices
        self.matrix = weights[difference_indices]

    def apply(self, values: np.ndarray) -> np.ndarray:
        return values @ self.matrix

    def apply_transpose(self, values: np.ndarray) -> np.ndarray:
        return values @ self.matrix.T

    def correlate(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        products = (source.T @ target).ravel()
        return np.bincount(self.difference_indices.ravel(), products, len(self.weights))


class CyclicTransitions:
    """D[l, l'] = `weights`[l' - l], applied by FFT, for poses on a cyclic grid.

    `weights` has the grid's shape: (A,) for angles, or (height, width) for shifts. Its first entry
    is the weight of no change. Poses and differences are numbered in row-major order.
    """

    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self.shape = weights.ravel(), weights.shape
        self.spectrum = self._compute_fft(self.weights)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return self._invert_fft(self._compute_fft(values) * self.spectrum)

    def apply_transpose(self, values: np.ndarray) -> np.ndarray:
        return self._invert_fft(self._compute_fft(values) * self.spectrum.conj())

    def correlate(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        products = self._compute_fft(source).conj() * self._compute_fft(target)
        return self._invert_fft(products.sum(axis=0))

    def _compute_fft(self, values: np.ndarray) -> np.ndarray:
        return fft.rfftn(values.reshape(*values.shape[:-1], *self.shape), self.shape)

    def _invert_fft(self, spectra: np.ndarray) -> np.ndarray:
        grids = fft.irfftn(spectra, self.shape).clip(0)  # round-off can be negative
        return grids.reshape(*spectra.shape[: -len(self.shape)], -1)


@dataclass(frozen=True)
class SmoothingResult:
    """The smoothed posterior, and the statistics that re-estimate the transitions."""

    posterior: np.ndarray  # P(c, l | all frames), (T, C, L)
    log_likelihoods: np.ndarray  # log p(frame | earlier frames), (T,)
    switch_counts: np.ndarray  # the expected number of transitions from c to c', (C, C)
    step_weights: np.ndarray  # the re-estimated weight of each pose difference, unnormalised


def forward_backward(
    log_emissions: np.ndarray, transitions: Transitions, switches: np.ndarray | None = None
) -> SmoothingResult:
    """Compute the posterior over the state of each frame, given all frames.

    Args:
        log_emissions: log p(frame | c, l), (T, C, L).
        transitions: the weights of the pose steps.
        switches: P(c' | c), (C, C). None means that the cluster never changes.
    """
    n_frames, n_clusters, n_poses = log_emissions.shape
    switches = np.eye(n_clusters) if switches is None else switches
    log_scales = log_emissions.max(axis=(1, 2), keepdims=True)
    emissions = np.exp(log_emissions - log_scales, dtype=float)
    row_sums = transitions.apply_transpose(np.ones(n_poses)) / (1 - JUMP_PROBABILITY)

    def add_jump(stepped: np.ndarray, values: np.ndarray) -> np.ndarray:
        return stepped + JUMP_PROBABILITY * values.mean(axis=1, keepdims=True)

    # Forward pass: alpha is P(c, l | frames so far).
    alpha, evidence = np.empty_like(emissions), np.empty(n_frames)
    predicted = np.full((n_clusters, n_poses), 1 / (n_clusters * n_poses))
    for t, emission in enumerate(emissions):
        evidence[t] = np.vdot(predicted, emission)
        alpha[t] = predicted * emission / evidence[t]
        predicted = switches.T @ add_jump(transitions.apply(alpha[t] / row_sums), alpha[t])

    # Backward pass: beta is p(later frames | c, l) / p(later frames | frames so far).
    beta, switch_counts = np.ones_like(predicted), np.zeros(switches.shape)
    step_counts, source_counts = np.zeros(len(transitions.weights)), np.zeros(n_poses)
    for t in range(n_frames - 1, 0, -1):
        source, target = alpha[t - 1], emissions[t] * beta / evidence[t]
        stepped = transitions.apply_transpose(target) / row_sums
        switch_counts += switches * (source @ add_jump(stepped, target).T)
        correlation = transitions.correlate(source / row_sums, switches @ target)
        step_counts += transitions.weights * correlation
        source_counts += (source * (switches @ stepped)).sum(axis=0)
        beta = switches @ add_jump(stepped, target)
        source *= beta  # in place, so that alpha becomes the posterior

    # A step that would leave the set of poses is unavailable, so divide each count by its exposure.
    exposure = transitions.correlate((source_counts / row_sums)[None], np.ones((1, n_poses)))
    step_weights = transitions.weights.astype(float)
    np.divide(step_counts, exposure, out=step_weights, where=exposure > 0)
    log_likelihoods = log_scales.ravel() + np.log(evidence)
    return SmoothingResult(alpha, log_likelihoods, switch_counts, step_weights)


def decode_viterbi(scores: np.ndarray, step_costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the most probable path of each of N chains over L cyclic poses.

    Args:
        scores: the log emissions, (T, L, N).
        step_costs: -log D for steps of -K to K poses, (2 K + 1,). Longer steps are impossible.

    Returns:
        The path of the best chain, (T,), and the best log score of each chain, (N,).
    """
    n_poses, reach = scores.shape[1], len(step_costs) // 2
    sources = (np.arange(n_poses) - np.arange(-reach, reach + 1)[:, None]) % n_poses
    totals, costs = scores.copy(), step_costs.astype(scores.dtype)
    for t in range(1, len(scores)):
        totals[t] += (totals[t - 1][sources] - costs[:, None, None]).max(axis=0)
    pose, chain = np.unravel_index(totals[-1].argmax(), totals.shape[1:])
    path = [pose]
    for previous in totals[-2::-1, :, chain]:
        candidates = sources[:, path[-1]]
        path.append(candidates[np.argmax(previous[candidates] - costs)])
    return np.array(path[::-1]), totals[-1].max(axis=0)
