"""Assignment 1 with SciPy, loops and precisions, and with Φ about the new mean."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm


def move(latent, shift, reach):
    rolled = np.roll(latent, shift, axis=(-2, -1))
    return rolled[..., reach : latent.shape[-2] - reach, reach : latent.shape[-1] - reach]


def move_back(image, shift, reach):
    down, right = shift
    margins = [(reach - down, reach + down), (reach - right, reach + right)]
    return np.pad(image, [(0, 0)] * (image.ndim - 2) + margins)


def coefficients(model):
    m, v = np.zeros((2, len(model.pi), len(model.p), *model.psi.shape))
    precision = np.zeros_like(v)
    for c, j in np.ndindex(m.shape[:2]):
        m[c, j] = move(model.mu[c], model.shifts[j], model.reach)
        v[c, j] = move(model.phi[c], model.shifts[j], model.reach) + model.psi
        precision[c, j] = 1 / v[c, j]
    log_density_at_zero = norm.logpdf(0, m, np.sqrt(v)).sum(axis=(2, 3))
    return -precision / 2, m * precision, log_density_at_zero + np.log(np.outer(model.pi, model.p))


def normalise(table):
    evidence = logsumexp(table, axis=(1, 2))
    return [np.exp(table - evidence[:, None, None]), evidence]


def statistics(images, posterior):
    sums = [np.einsum("tcl,tij->clij", posterior, images**power) for power in (1, 2)]
    return posterior.mean(axis=0), sums[0] / len(images), sums[1] / len(images)


def errors(n, first, second, model):
    e, s = first.copy(), second.copy()
    for c, j in np.ndindex(n.shape):
        m = move(model.mu[c], model.shifts[j], model.reach)
        e[c, j] -= n[c, j] * m
        s[c, j] -= m * (first[c, j] + e[c, j])
    return e, s


def compute_posterior_variance(model, c, shift):
    return 1 / (1 / model.phi[c] + move_back(1 / model.psi, shift, model.reach))


def update_clusters(n, e, s, model, floor):
    mean_step, second_moment = np.zeros((2, *model.mu.shape))
    for c, j in np.ndindex(n.shape):
        omega = compute_posterior_variance(model, c, model.shifts[j])
        scaled_errors = np.array([e[c, j] / model.psi, s[c, j] / model.psi**2])
        gradient, squared_gradient = move_back(scaled_errors, model.shifts[j], model.reach)
        mean_step[c] += omega * gradient / n[c].sum()
        second_moment[c] += (omega**2 * squared_gradient + n[c, j] * omega) / n[c].sum()
    return n.sum(axis=1), model.mu + mean_step, np.clip(second_moment - mean_step**2, floor, None)


def update_noise(n, s, model, floor):
    psi = 0
    for c, j in np.ndindex(n.shape):
        variance = move(
            compute_posterior_variance(model, c, model.shifts[j]), model.shifts[j], model.reach
        )
        psi += (1 - variance / model.psi) ** 2 * s[c, j] + n[c, j] * variance
    psi[psi < floor] = floor
    return psi
