"""EM for a transformed mixture of Gaussians: sections 2 and 3 of Frey and Jojic (1999).

A latent image is z = μ_c + Λ_c y + e, with factors y ~ N(0, I) and e ~ N(0, Φ_c). The paper has
no factors, so its z - μ_c is our e. The observed image is x = Γ_l z + noise of variance Ψ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from tmgbook import hmm
from tmgbook.mixture import chain
from tmgbook.mixture.emissions import Emissions, ShiftEmissions, select_emissions
from tmgbook.mixture.model import MAX_POSTERIOR, PRUNING_MARGIN, Data, Parameters, Prior, Statistics


@dataclass(frozen=True, eq=False)
class Batch:
    """The E-step's result for one batch of images."""

    emissions: Emissions
    posterior: np.ndarray  # P(c, l | x), (count, C L)
    log_likelihoods: np.ndarray
    cluster_scores: np.ndarray
    switches: np.ndarray | float = 0.0  # as in `Statistics`; only a chain's first batch has them
    steps: np.ndarray | float = 0.0

    def add_statistics(self, total: Statistics | None) -> Statistics:
        """Return this batch's statistics, plus `total` if it is given."""
        sums = self.emissions.compute_statistics(self.posterior)
        sums = replace(sums, switches=self.switches, steps=self.steps)
        return total + sums if total else sums


@dataclass(frozen=True, eq=False)
class Step:
    """The result of an E-step on `data` under `parameters`."""

    data: Data
    parameters: Parameters
    log_likelihoods: np.ndarray  # log p(x), (T,)
    memberships: np.ndarray  # P(c | x), (T, C)
    cluster_scores: np.ndarray  # log p(x, c, l) at the best l, (T, C); it may be -inf if negligible
    choices: np.ndarray  # the most probable transformation, given each cluster, (T, C)
    last: Batch
    earlier: Statistics | None  # summed over the other batches, if `e_step` was `summing`

    @property
    def score(self) -> float:
        """The mean log-likelihood (6) per image."""
        return float(self.log_likelihoods.mean())

    @property
    def best_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each image's most probable cluster, and its most probable transformation given that."""
        clusters = self.memberships.argmax(axis=1)
        return clusters, self.choices[np.arange(len(clusters)), clusters]

    @property
    def route(self) -> Emissions:
        """The emission model, whose `densities_of(pixels)` evaluates log p(x | c, l) of (5)."""
        return self.last.emissions

    @cached_property
    def posterior(self) -> np.ndarray:
        """P(c, l | x) of (16), (T, C, L). It is recomputed if `data` took several batches."""
        if (size := self.memberships.size * self.data.operator.n_transforms) > MAX_POSTERIOR:
            raise ValueError(
                f"The posterior is limited to {MAX_POSTERIOR:,} entries; got {size:,}. Pass "
                "fewer images at a time, or use predict_proba and poses."
            )
        is_single_batch = self.route.data is self.data
        batches = [self.last] if is_single_batch else _infer_batches(self.data, self.parameters)
        return np.vstack([batch.posterior for batch in batches]).reshape(*self.choices.shape, -1)


def random_start(data: Data, n_clusters: int, rng: np.random.Generator) -> Parameters:
    """The paper's initial parameters for `n_clusters` clusters of `data`.

    π and p are uniform, and each μ is constant plus a little noise drawn from `rng`.
    """
    shape, n_transforms = (n_clusters, data.operator.latent_size), data.operator.n_transforms
    return Parameters(
        weights=np.full(n_clusters, 1 / n_clusters),
        means=data.pixels.mean() + 0.1 * np.sqrt(data.variance) * rng.standard_normal(shape),
        variances=np.full(shape, data.variance / 2),
        loadings=np.zeros((*shape, 0)),
        noise_variance=np.full(data.pixels.shape[1], data.variance / 2),
        transform_prior=np.full(n_transforms, 1 / n_transforms),
    )


def _infer_batches(data: Data, model: Parameters) -> Iterator[Batch]:
    """Score every pair (c, l) by (5), sum them for the likelihood (6), and normalise, (16)."""
    n_clusters, _, n_factors = model.loadings.shape
    emissions_type = select_emissions(data, n_clusters, n_factors, model.after_warp)
    if model.temporal:
        yield from _smooth_batches(data, model, emissions_type)
        return
    for batch in data.batches(n_clusters):
        emissions = emissions_type(batch, model)
        if isinstance(emissions, ShiftEmissions):
            log_joint = emissions.compute_pruned_densities()
        else:
            log_joint = emissions.densities_of(batch.pixels)
        log_joint += model.log_prior.ravel().astype(log_joint.dtype)
        cluster_scores = log_joint.reshape(len(log_joint), n_clusters, -1).max(axis=2)
        log_max = cluster_scores.max(axis=1, keepdims=True)
        log_joint -= log_max
        posterior = np.zeros_like(log_joint)
        np.exp(log_joint, out=posterior, where=log_joint > -PRUNING_MARGIN)
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total
        log_likelihoods = np.add(log_max, np.log(total), dtype=float)[:, 0]
        yield Batch(emissions, posterior, log_likelihoods, cluster_scores)


def _smooth_batches(
    data: Data, model: Parameters, emissions_type: type[Emissions]
) -> Iterator[Batch]:
    """Forward-backward replaces (16). It needs the emissions of all frames first."""
    n_frames, n_clusters = len(data.pixels), len(model.weights)
    chain.check_size(data.operator, n_frames, n_clusters)
    batches = data.batches(n_clusters)
    log_emissions = np.vstack([emissions_type(b, model).densities_of(b.pixels) for b in batches])
    transitions = chain.build_transitions(data.operator, model.steps)
    log_emissions = log_emissions.reshape(n_frames, n_clusters, -1)
    result = hmm.forward_backward(log_emissions, transitions, model.switches)
    result.posterior[result.posterior < np.exp(-PRUNING_MARGIN)] = 0
    rows = slice(0, 0)
    for batch in data.batches(n_clusters):
        rows = slice(rows.stop, rows.stop + len(batch.pixels))
        posterior = result.posterior.reshape(n_frames, -1)[rows]
        posterior = posterior.astype(batch.pixels.dtype, copy=False)
        counts = () if rows.start else (result.switch_counts, result.step_weights)
        scores = result.log_likelihoods[rows], log_emissions[rows].max(axis=2)
        yield Batch(emissions_type(batch, model), posterior, *scores, *counts)


def e_step(data: Data, parameters: Parameters, summing: bool = False) -> Step:
    """Compute the posterior (16) and the likelihood (6) of `data` under `parameters`.

    With `summing`, each batch's statistics are accumulated, which saves `statistics` a second pass.
    """
    summaries, last, earlier = [], None, None
    for batch in _infer_batches(data, parameters):
        if last and summing:
            earlier = last.add_statistics(earlier)
        last = batch
        posterior = batch.posterior.reshape(len(batch.posterior), len(parameters.means), -1)
        summary = posterior.sum(axis=2), batch.cluster_scores, posterior.argmax(axis=2)
        summaries.append((batch.log_likelihoods, *summary))
    assert last
    log_likelihoods, memberships, scores, choices = map(np.concat, zip(*summaries, strict=True))
    return Step(data, parameters, log_likelihoods, memberships, scores, choices, last, earlier)


def statistics(step: Step) -> Statistics:
    """The expectations (18)-(20) under the posterior of `step`, summed over all images."""
    if step.route.data is not step.data and not step.earlier:
        step = e_step(step.data, step.parameters, summing=True)
    return step.last.add_statistics(step.earlier)


def m_step(
    old: Parameters, sums: Statistics, floor: float | Prior, learn_transform_prior: bool = False
) -> Parameters:
    """Apply the updates (10)-(14).

    Args:
        old: the E-step's parameters. As printed in (12), Φ is measured about their μ. An empty
            cluster keeps its parameters.
        sums: the result of `statistics`.
        floor: ε, the minimum of Φ and Ψ, or a `Prior`. Clipping to ε is the exact constrained
            maximum, so the objective still cannot decrease.
        learn_transform_prior: whether to update p by (14).
    """
    prior = floor if isinstance(floor, Prior) else Prior(floor)
    counts = sums.counts.astype(float)
    total, sizes = counts.sum(), counts.sum(axis=1, keepdims=True)
    is_nonempty = sizes > 1e-10
    safe_sizes = np.where(is_nonempty, sizes, np.inf)
    variances = (sums.squared_deviation + prior.images * prior.scale) / (safe_sizes + prior.images)
    new = replace(
        old,
        weights=sizes[:, 0] / total,  # (10)
        means=old.means + sums.deviation / safe_sizes,  # (11)
        variances=np.maximum(np.where(is_nonempty, variances, old.variances), prior.floor),  # (12)
        noise_variance=np.maximum(sums.squared_noise / total, prior.floor),  # (13)
    )
    if learn_transform_prior:
        new = replace(new, transform_prior=counts.sum(axis=0) / total)  # (14)
    if n_factors := old.loadings.shape[2]:
        # Regress e on (y, 1): the slope corrects Λ, and the intercept corrects μ.
        factor_means = (sums.factors / safe_sizes)[:, :, None]
        covariance = sums.squared_factors - sums.factors[:, :, None] @ factor_means.mT
        covariance[~is_nonempty[:, 0]] = np.eye(n_factors)
        cross_covariance = sums.deviation_by_factor - sums.deviation[:, :, None] @ factor_means.mT
        slope = cross_covariance @ np.linalg.inv(covariance)
        means = new.means - (slope @ factor_means)[:, :, 0]
        new = replace(new, loadings=old.loadings + slope, means=means)
    return chain.update_transitions(new, sums) if old.temporal else new


def em_steps(
    data: Data, start: Parameters, floor: float | Prior, learn_transform_prior: bool = False
) -> Iterator[Step]:
    """Yield the E-step on `data` under `start`, then after each EM iteration, indefinitely.

    `floor` and `learn_transform_prior` are passed to `m_step`.
    """
    min_variance = floor.floor if isinstance(floor, Prior) else floor
    parameters = replace(
        start,
        variances=np.maximum(start.variances, min_variance),
        noise_variance=np.maximum(start.noise_variance, min_variance),
    )
    while True:
        step = e_step(data, parameters, summing=True)
        yield step
        parameters = m_step(parameters, statistics(step), floor, learn_transform_prior)


def run_em(data: Data, start: Parameters, floor: float | Prior, iterations: int) -> Step:
    """The result of exactly `iterations` iterations of `em_steps(data, start, floor)`."""
    return next(islice(em_steps(data, start, floor), iterations, None))
