"""Empirical Bayes: estimate the prior on the variances from the aligned images."""

import numpy as np

from tmgbook.mixture.model import Data, Prior
from tmgbook.mixture.search.estimation import Assignments, align_cluster, blur_latent

MIN_RELATIVE_FLOOR = 0.001  # as a fraction of the data's variance
OBJECT_QUANTILE = 0.25  # the contrast-weighted quantile of the variances that represents the object


def learn_prior(data: Data, assignments: Assignments, floor: float | None = None) -> Prior:
    """Fit a `Prior` to the per-pixel variances of `data`, aligned by `assignments`.

    The scale and the strength maximise the likelihood of those variances, so they are pooled only
    if they are similar.

    A constant pixel, such as a digit's border, would dominate the likelihood. So if `floor` is
    None it is s² / (1 + s), where s is the relative variance of the pixels on the mean's edges.
    """
    clusters, maps = assignments[0], []
    for cluster in np.unique(clusters):
        mean, residuals, is_observed = align_cluster(data, assignments, cluster)
        dof = (is_observed.sum(axis=0) - 1).clip(0)  # degrees of freedom
        variances = np.square(residuals).sum(axis=0) / dof.clip(1) / data.variance
        contrast = np.square(mean - blur_latent(data, mean, 3)) / data.variance
        maps.append([variances + MIN_RELATIVE_FLOOR, dof + 1e-9, contrast + 1e-9])
    variances, dof, contrast = np.hstack(maps)
    scale = 1 / np.average(1 / variances, weights=dof)
    # For this prior, log(geometric mean / harmonic mean) is about 1 / strength, plus 1 / dof.
    dispersion = np.average(np.log(variances / scale) - 1 / dof.clip(1), weights=dof)
    strength = 1 / max(dispersion, 1 / len(clusters))
    if floor is None:
        s = np.quantile(variances, OBJECT_QUANTILE, weights=dof * contrast, method="inverted_cdf")
        floor = float(max(s**2 / (1 + s), MIN_RELATIVE_FLOOR) * data.variance)
    total_variance = float(scale * data.variance)
    latent_variance = max(total_variance - floor, floor)  # Ψ accounts for the rest
    copies, weight = data.operator.max_fan_out
    return Prior(floor, latent_variance, float(strength * weight / copies), copies, total_variance)
