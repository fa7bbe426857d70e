import itertools

import numpy as np
import pytest

from tmgbook import hmm


def build_difference_indices(shape):
    """The row-major index of l' - l on a cyclic grid of `shape`, (L, L)."""
    poses = np.indices(shape).reshape(len(shape), -1)
    return np.ravel_multi_index(tuple(poses[:, None] - poses[:, :, None]), shape, mode="wrap")


def test_cyclic_angles_match_a_sum_over_all_paths():
    rng = np.random.default_rng(0)
    log_emissions, weights = rng.normal(size=(3, 5)), rng.random(5)
    matrix = weights[build_difference_indices((5,))] / weights.sum()
    matrix = (1 - hmm.JUMP_PROBABILITY) * matrix + hmm.JUMP_PROBABILITY / 5
    first, second, third = np.exp(log_emissions)
    paths = np.einsum("i,ij,j,jk,k->ijk", first / 5, matrix, second, matrix, third)
    expected = [paths.sum(axis=axes) / paths.sum() for axes in ((1, 2), (0, 2), (0, 1))]

    result = hmm.forward_backward(log_emissions[:, None], hmm.CyclicTransitions(weights))
    np.testing.assert_allclose(result.posterior[:, 0], expected, atol=1e-12)
    assert result.log_likelihoods.sum() == pytest.approx(np.log(paths.sum()), abs=1e-12)


@pytest.mark.parametrize("n_frames", [1, 6])
@pytest.mark.parametrize("shape", [(7,), (3, 4)])
def test_cyclic_and_dense_transitions_agree(shape, n_frames):
    rng = np.random.default_rng(1)
    weights, switches = rng.random(shape), rng.dirichlet([2, 2], 2)
    log_emissions = rng.normal(size=(n_frames, 2, weights.size))
    dense = hmm.DenseTransitions(weights.ravel(), build_difference_indices(shape))
    expected = hmm.forward_backward(log_emissions, dense, switches)
    actual = hmm.forward_backward(log_emissions, hmm.CyclicTransitions(weights), switches)
    for name, value in vars(expected).items():
        np.testing.assert_allclose(getattr(actual, name), value, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_frames", [1, 4])
@pytest.mark.parametrize("step_costs", [[0.0], [0.7, 0.1, 0.7], [1.5, 0.4, 0, 0.4, 1.5]])
def test_viterbi_matches_a_maximum_over_all_paths(step_costs, n_frames, seed):
    n_poses, n_chains, reach = 7, 3, len(step_costs) // 2
    scores = np.random.default_rng(seed).normal(size=(n_frames, n_poses, n_chains))
    costs = np.full(n_poses, np.inf)  # indexed by the step, modulo n_poses
    costs[np.arange(-reach, reach + 1)] = step_costs
    paths = np.array([*itertools.product(range(n_poses), repeat=n_frames)])
    totals = scores[np.arange(n_frames), paths].sum(axis=1)
    totals -= costs[np.diff(paths) % n_poses].sum(axis=1, keepdims=True)

    path, best_scores = hmm.decode_viterbi(scores, np.array(step_costs))
    np.testing.assert_allclose(best_scores, totals.max(axis=0), atol=1e-12)
    np.testing.assert_array_equal(path, paths[totals.max(axis=1).argmax()])
