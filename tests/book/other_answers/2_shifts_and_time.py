"""Assignment 2 with NumPy's complex FFT, a filter in logarithms, and chapter 2's kind of β."""

import numpy as np
from numpy.fft import fft2, ifft2
from scipy.special import logsumexp


def cross_correlate(a, b):
    return ifft2(fft2(a) * np.conj(fft2(b))).real


def propagate(belief, steps):
    return ifft2(fft2(belief) * fft2(steps)).real


def log_emissions(frames, seen, mu, v):
    coefficients = [-(mu**2) / (2 * v) - np.log(np.sqrt(2 * np.pi * v)), mu / v, -1 / (2 * v)]
    return sum(cross_correlate(seen * frames**power, b) for power, b in enumerate(coefficients))


def update_picture(frames, seen, posterior, floor):
    x = np.where(seen == 1, frames, 0)
    n, first, second = (cross_correlate(a, posterior).mean(axis=0) for a in (seen, x, x * x))
    return first / n, (second / n - (first / n) ** 2).clip(min=floor)


def run_filter(scores, steps):
    beliefs, log_normalisers = [], []
    for score in scores:
        prior = np.log(propagate(beliefs[-1], steps)) if beliefs else -np.log(score.size)
        log_normalisers.append(logsumexp(prior + score))
        beliefs.append(np.exp(prior + score - log_normalisers[-1]))
    return np.stack(beliefs), sum(log_normalisers)


def smooth(filtered, steps):
    beta = np.ones_like(filtered)
    for t in range(len(filtered) - 1, 0, -1):
        emission = filtered[t] / propagate(filtered[t - 1], steps)
        beta[t - 1] = cross_correlate(emission * beta[t], steps)
    joint = filtered * beta
    return joint / joint.sum(axis=(1, 2), keepdims=True)


def update_steps(filtered, posterior, steps):
    counts = np.zeros_like(steps)
    for previous, current in zip(filtered, posterior[1:], strict=False):
        counts += cross_correlate(current / propagate(previous, steps), previous) * steps
    return counts / counts.sum()
