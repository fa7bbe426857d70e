"""Temperature scaling, which calibrates the posterior of Bayes' rule (1) on held-out images."""

import numpy as np
from scipy.special import softmax

LABEL_NOISE = 0.002  # added to each probability, so that one outlier cannot set the temperature
TEMPERATURES = np.geomspace(1, 10_000, 49)


def calibrate(
    log_densities: np.ndarray, log_prior: np.ndarray | float, labels: np.ndarray
) -> tuple[float, np.ndarray]:
    """The temperature that minimises the log loss on `labels`, and each image's loss at it.

    The model treats correlated pixels as independent, so it is overconfident. The temperature
    divides `log_densities`, (images, classes), before `log_prior` is added.
    """
    posteriors = (softmax(log_densities / t + log_prior, axis=1) for t in TEMPERATURES)
    losses = -np.log([p[np.arange(len(labels)), labels] + LABEL_NOISE for p in posteriors])
    best = losses.mean(axis=1).round(6).argmin()
    return float(TEMPERATURES[best]), losses[best]
