"""EM against a dense, literal transcription of the paper's equations."""

from dataclasses import replace
from itertools import islice, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from tmgbook import datasets, hmm, mixture, transforms
from tmgbook.mixture import chain, emissions, model
from tmgbook.mixture.emissions import shifted, warped

SETS = {
    "identity": transforms.identity(),
    "cropped": transforms.shifts(1),
    "cyclic": transforms.shifts(1, wrap=True),
    "all": transforms.all_shifts(),
    "permutation": transforms.affine(angles=[-30, 0, 100], interpolation="permutation"),
    "nearest": transforms.affine(angles=[0, 40], scales=[1, 1.5], interpolation="nearest"),
    "bilinear": transforms.affine(shifts=[(0, 0), (0.5, -0.3)], angles=[0, 20], shears=[0, 0.3]),
    "weighted": transforms.from_matrices(
        [sparse.eye(20, k=k) * (1 - k / 3) for k in range(3)], (5, 4)
    ),
    "fine": transforms.Transforms("fine", np.array([[0, 0.3], [0.2, 0]]), "bilinear", resolution=2),
    "rows": transforms.shear_shifts(),
    "columns": transforms.affine(shifts=[(0.5, 0), (-0.3, 0)]),
    "dense": transforms.from_matrices(np.random.default_rng(0).normal(size=(2, 20, 6)), (2, 3)),
}


def expand_latent_copies(gamma):
    """For noise after the warp: each entry of Γ reads its own copy of a latent pixel.

    Returns Γ on the copies, the matrix that makes the copies, and each copy's weight in its pixel.
    """
    rows, columns = np.nonzero(gamma)
    copy_gamma = np.eye(len(gamma))[:, rows] * gamma[rows, columns]
    return (
        copy_gamma,
        np.eye(gamma.shape[1])[columns],
        abs(gamma[rows, columns]) / abs(gamma).sum(1)[rows],
    )


def run_reference_step(x, gammas, old, floor, scalar_psi=False):
    """Equations (5), (6) and (10)-(20). With factors, the hidden vector is (y, z)."""
    (n_images, _), (n_clusters, size, n_factors) = x.shape, old.loadings.shape
    psi, inv = np.diag(old.noise_variance), np.linalg.inv
    log_joint = np.empty((n_images, n_clusters, len(gammas)))
    for c, k in np.ndindex(log_joint.shape[1:]):
        phi = np.diag(old.variances[c]) + old.loadings[c] @ old.loadings[c].T
        density = multivariate_normal(gammas[k] @ old.means[c], gammas[k] @ phi @ gammas[k].T + psi)
        log_joint[:, c, k] = np.log(old.weights[c] * old.transform_prior[k]) + density.logpdf(x)
    likelihoods = logsumexp(log_joint, axis=(1, 2))
    posterior = np.exp(log_joint - likelihoods[:, None, None])

    means, variances, loadings, noise = [], [], [], 0
    for c in range(n_clusters):
        factor_map = np.vstack([np.eye(n_factors), old.loadings[c]])
        prior = inv(
            factor_map @ factor_map.T
            + block_diag(np.zeros((n_factors,) * 2), np.diag(old.variances[c]))
        )
        moments = 0  # of (1, y, z)
        for k, gamma in enumerate(gammas):
            gamma = np.hstack([np.zeros((len(gamma), n_factors)), gamma])
            omega = inv(prior + gamma.T @ inv(psi) @ gamma)
            for image, weight in zip(x, posterior[:, c, k], strict=True):
                centre = np.r_[np.zeros(n_factors), old.means[c]]
                hidden = omega @ (gamma.T @ inv(psi) @ image + prior @ centre)
                moments += weight * (
                    np.outer(np.r_[1, hidden], np.r_[1, hidden]) + block_diag(0, omega)
                )
                noise += weight * ((image - gamma @ hidden) ** 2 + np.diag(gamma @ omega @ gamma.T))
        fitted = moments[-size:, :-size] @ inv(moments[:-size, :-size])
        residual = np.hstack([-old.means[c][:, None], -old.loadings[c], np.eye(size)])
        means.append(fitted[:, 0])
        loadings.append(fitted[:, 1:])
        variances.append(np.diag(residual @ moments @ residual.T) / moments[0, 0])
    new = mixture.Parameters(
        posterior.sum(axis=2).mean(axis=0),
        np.array(means),
        np.maximum(variances, floor),
        np.array(loadings),
        np.maximum(
            np.full_like(noise, noise.mean()) / n_images if scalar_psi else noise / n_images, floor
        ),
        posterior.sum(axis=1).mean(axis=0),
    )
    return likelihoods, posterior, new


def make_random_model(data, rng, n_factors=0, variance_scale=1.0):
    start, size = mixture.random_start(data, 2, rng), data.pixels.shape[1]
    return mixture.Parameters(
        rng.dirichlet([5, 5]),
        rng.random(start.means.shape),
        variance_scale * rng.uniform(0.05, 0.3, start.means.shape),
        np.sqrt(variance_scale) * rng.normal(0, 0.2, (*start.means.shape, n_factors)),
        variance_scale
        * rng.uniform(0.05, 0.2, 1 if data.operator.cyclic else size)
        * np.ones(size),
        rng.dirichlet(np.full(len(start.transform_prior), 5)),
    )


def assert_matches_reference(data, old, floor):
    gammas = [gamma.toarray() for gamma in data.operator.gammas]
    likelihoods, posterior, expected = run_reference_step(
        data.pixels, gammas, old, floor, data.operator.cyclic
    )
    step = mixture.e_step(data, old)
    new = mixture.m_step(old, mixture.statistics(step), floor, learn_transform_prior=True)
    np.testing.assert_allclose(step.log_likelihoods, likelihoods, rtol=0, atol=1e-8)
    np.testing.assert_allclose(step.posterior, posterior, rtol=0, atol=1e-8)
    for name, value in vars(expected).items():
        np.testing.assert_allclose(getattr(new, name), value, rtol=0, atol=1e-8, err_msg=name)
    return step


@pytest.mark.parametrize("channels", [(), (3,)], ids=["grey", "colour"])
@pytest.mark.parametrize("n_factors", [0, 2])
@pytest.mark.parametrize("name", SETS)
def test_one_step_matches_the_equations(name, n_factors, channels):
    rng = np.random.default_rng(1)
    data = mixture.prepare(rng.random((8, 5, 4, *channels)), SETS[name])
    assert_matches_reference(data, make_random_model(data, rng, n_factors), floor=0.08)


@pytest.mark.parametrize("n_factors", [0, 2])
@pytest.mark.parametrize("name", ["nearest", "bilinear", "rows", "dense", "weighted"])
def test_noise_after_the_warp_matches_its_equations(name, n_factors):
    rng = np.random.default_rng(1)
    data = mixture.prepare(rng.random((6, 5, 4)), SETS[name])
    old = replace(make_random_model(data, rng, n_factors), after_warp=True)
    step, expansions = (
        mixture.e_step(data, old),
        [expand_latent_copies(g.toarray()) for g in data.operator.gammas],
    )
    max_copies = max(copy_matrix.sum(axis=0).max() for _, copy_matrix, _ in expansions)
    max_weight = max((weights @ copy_matrix).max() for _, copy_matrix, weights in expansions)
    joint = np.empty(step.posterior.shape)
    deviation, delta, noise = np.zeros_like(old.means), np.zeros_like(old.means), 0
    for c, k in np.ndindex(joint.shape[1:]):
        (copy_gamma, copy_matrix, weights), responsibilities = (
            expansions[k],
            step.posterior[:, c, k],
        )
        gamma, phi = copy_gamma @ copy_matrix, np.diag(copy_matrix @ old.variances[c] / weights)
        warped_loadings, psi = gamma @ old.loadings[c], np.diag(old.noise_variance)
        sigma = copy_gamma @ phi @ copy_gamma.T + warped_loadings @ warped_loadings.T + psi
        joint[:, c, k] = multivariate_normal(gamma @ old.means[c], sigma).logpdf(data.pixels)
        # Condition the copies' noise, and the sensor's, on the image.
        residuals = data.pixels - gamma @ old.means[c]
        gain, sensor_gain = phi @ copy_gamma.T @ np.linalg.inv(sigma), psi @ np.linalg.inv(sigma)
        squares = (residuals @ gain.T) ** 2 + np.diag(phi - gain @ copy_gamma @ phi)
        deviation[c] += (
            (weights * (responsibilities @ residuals @ gain.T)) @ copy_matrix / max_weight
        )
        delta[c] += (
            (weights * (responsibilities @ (squares - np.diag(phi)))) @ copy_matrix / max_copies
        )
        noise += responsibilities @ (
            (residuals @ sensor_gain.T) ** 2 + np.diag(psi - sensor_gain @ psi)
        )
    sums, sizes = mixture.statistics(step), step.memberships.sum(axis=0)[:, None]
    np.testing.assert_allclose(step.log_likelihoods, logsumexp(joint + old.log_prior, (1, 2)))
    np.testing.assert_allclose(sums.deviation, deviation, atol=1e-10)
    np.testing.assert_allclose(sums.squared_deviation, sizes * old.variances + delta)
    np.testing.assert_allclose(sums.squared_noise, noise)


@pytest.mark.parametrize("name", ["cropped", "all", "bilinear"])
def test_the_chain_matches_a_sum_over_every_path(name):
    rng = np.random.default_rng(3)
    data = mixture.prepare(rng.random((3, 3, 2)), SETS[name])
    old = mixture.with_chain(make_random_model(data, rng), data.operator)
    old = replace(old, switches=rng.dirichlet([2, 2], 2), steps=rng.random(len(old.steps)))
    poses, differences = (
        data.operator.gammas.poses,
        chain.compute_pose_differences(data.operator)[0],
    )
    mismatch = poses[None, :, None] - poses[:, None, None] - differences
    difference_indices = (
        np.abs(mismatch % (3, 2) if name == "all" else mismatch).sum(axis=3).argmin(axis=2)
    )
    step_matrix = (
        (1 - hmm.JUMP_PROBABILITY)
        * old.steps[difference_indices]
        / old.steps[difference_indices].sum(1, keepdims=True)
    )
    transition_matrix = np.kron(old.switches, step_matrix + hmm.JUMP_PROBABILITY / len(poses))
    step = mixture.e_step(data, old)
    first, second, third = np.exp(step.route.densities_of(data.pixels))
    paths = np.einsum(
        "i,ij,j,jk,k->ijk", first / len(first), transition_matrix, second, transition_matrix, third
    )
    assert step.log_likelihoods.sum() == pytest.approx(np.log(paths.sum()), abs=1e-9)
    paths /= paths.sum()
    marginals = [paths.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    np.testing.assert_allclose(step.posterior.reshape(3, -1), marginals, atol=1e-10)

    pair_counts = (paths.sum(axis=0) + paths.sum(axis=2)).reshape(2, len(poses), 2, -1)
    sums, step_counts = mixture.statistics(step), pair_counts.sum(axis=(0, 2))
    np.testing.assert_allclose(sums.switches, pair_counts.sum(axis=(1, 3)), atol=1e-10)
    expected = step_counts.sum(axis=1, keepdims=True) * step_matrix
    ratios = np.bincount(difference_indices.ravel(), step_counts.ravel()) / np.bincount(
        difference_indices.ravel(), expected.ravel()
    )
    np.testing.assert_allclose(sums.steps, old.steps * ratios, rtol=1e-3)


@pytest.mark.parametrize("temporal", [False, True])
@pytest.mark.parametrize("name", ["cropped", "all", "bilinear", "weighted"])
def test_batching_preserves_results(name, temporal, monkeypatch):
    rng = np.random.default_rng(4)
    data = mixture.prepare(rng.random((11, 5, 4)), SETS[name])
    start = make_random_model(data, rng)
    start = mixture.with_chain(start, data.operator) if temporal else start
    unbatched = next(islice(mixture.em_steps(data, start, 0.01), 2, None))
    monkeypatch.setattr(model, "BATCH_SIZE", 150)
    batched = next(islice(mixture.em_steps(data, start, 0.01), 2, None))
    assert len(batched.route.data.pixels) < 11
    np.testing.assert_allclose(batched.posterior, unbatched.posterior, atol=1e-9)
    recomputed = mixture.statistics(mixture.e_step(data, batched.parameters))
    for field, value in vars(mixture.statistics(unbatched)).items():
        np.testing.assert_allclose(getattr(recomputed, field), value, atol=1e-8, err_msg=field)


def test_transform_sets_cover_every_emission_model():
    rng, emission_types = np.random.default_rng(0), set()
    for transform_set, n_factors in product(SETS.values(), (0, 2)):
        data = mixture.prepare(rng.random((8, 5, 4)), transform_set)
        emission_types.add(
            type(mixture.e_step(data, make_random_model(data, rng, n_factors)).route)
        )
    assert emission_types == {
        emissions.ShiftEmissions,
        emissions.WarpEmissions,
        emissions.FourierEmissions,
        emissions.BlockEmissions,
    }


def test_too_many_factors_raise(monkeypatch):
    monkeypatch.setattr(warped, "MAX_ENTRIES", 700)
    data = mixture.prepare(np.random.default_rng(0).random((8, 5, 4)), SETS["cropped"])
    with pytest.raises(ValueError, match="Lower n_factors"):
        mixture.e_step(data, make_random_model(data, np.random.default_rng(0), n_factors=2))


@pytest.mark.parametrize("max_density", [0, 1], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", ["cropped", "cyclic"])
def test_pruning_discards_pairs_and_preserves_results(name, max_density, monkeypatch):
    monkeypatch.setattr(shifted, "MIN_PRUNING_SIZE", 0)
    monkeypatch.setattr(shifted, "BLOCK_SIZE", 70)
    monkeypatch.setattr(shifted, "MAX_SPARSE_DENSITY", max_density)
    rng = np.random.default_rng(2)
    data = mixture.prepare(rng.random((30, 5, 4)), SETS[name])
    step = assert_matches_reference(
        data, make_random_model(data, rng, variance_scale=0.02), floor=1e-3
    )
    assert step.route.find_candidates().mean() < 0.7


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1e-25, 0), (1e25, 0)])
def test_pruning_is_exact_at_any_scale(scale, offset, monkeypatch):
    images = datasets.make_heads(40, max_shift=2).images.astype(float) * scale + offset
    data = mixture.prepare(images, transforms.shifts(2))
    start = mixture.random_start(data, 4, np.random.default_rng(0))
    pruned = next(islice(mixture.em_steps(data, start, 1e-4 * data.variance), 8, None))
    monkeypatch.setattr(shifted, "MIN_PRUNING_SIZE", np.inf)
    full = mixture.e_step(data, pruned.parameters)
    np.testing.assert_allclose(pruned.posterior, full.posterior, atol=1e-8)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(SETS)),
    st.integers(0, 2),
    st.sampled_from([1e-5, 0.03, 0.5]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 3]),
    st.integers(0, 99),
)
def test_objective_never_decreases(
    name, n_factors, floor, learn_p, after_warp, temporal, prior_images, seed
):
    rng = np.random.default_rng(seed)
    data = mixture.prepare(rng.random((12, 5, 4)).round(1), SETS[name])
    start = replace(make_random_model(data, rng, n_factors), after_warp=after_warp)
    start = mixture.with_chain(start, data.operator) if temporal else start
    prior = mixture.Prior(
        floor, 0.1, prior_images, data.operator.max_fan_out[0] if after_warp else 1
    )
    steps = islice(mixture.em_steps(data, start, prior, learn_p), 15)
    objectives = [12 * step.score + prior.log_density(step.parameters.variances) for step in steps]
    assert np.diff(objectives).min() > (-1e-4 if temporal else -1e-8)


@pytest.mark.parametrize("n_factors", [0, 2])
@pytest.mark.parametrize("name", ["cropped", "bilinear"])
def test_an_empty_cluster_keeps_its_parameters(name, n_factors):
    rng = np.random.default_rng(0)
    data = mixture.prepare(rng.random((6, 5, 4)), SETS[name])
    start = replace(make_random_model(data, rng, n_factors), weights=np.array([1.0, 0.0]))
    step = next(islice(mixture.em_steps(data, start, 1e-3), 3, None))
    assert np.isfinite(step.score) and step.parameters.weights[1] == 0
    np.testing.assert_array_equal(step.parameters.means[1], start.means[1])


@pytest.mark.parametrize("name", ["cropped", "all", "weighted", "bilinear"])
def test_a_fixed_pattern_is_equivalent_to_subtracting_it(name):
    rng = np.random.default_rng(5)
    images, pattern = rng.random((8, 5, 4)), rng.normal(size=(5, 4))
    clean, offset = (mixture.prepare(x, SETS[name]) for x in (images, images + pattern))
    start = make_random_model(clean, rng)
    expected = mixture.e_step(clean, start)
    step = mixture.e_step(offset, replace(start, fixed_pattern=pattern.ravel()))
    np.testing.assert_allclose(step.log_likelihoods, expected.log_likelihoods)
    for field, value in vars(mixture.statistics(expected)).items():
        np.testing.assert_allclose(getattr(mixture.statistics(step), field), value, atol=1e-9)
