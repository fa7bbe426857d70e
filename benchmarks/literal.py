"""Direct implementations of the papers' equations: the baselines for the timings."""

import numpy as np
from scipy.special import softmax


def run_looped_em_step(pixels, sources, model):
    """One EM iteration of `model` on `pixels`, looping over clusters and the rows of `sources`."""
    means, phi, psi = model.means, model.variances, model.noise_variance
    pairs = list(np.ndindex(len(means), len(sources)))
    log_joint = np.empty((len(pixels), len(means), len(sources)))
    buffer = np.empty_like(pixels)  # reused, so that allocation does not inflate the timing
    for c, shift in pairs:
        variance = phi[c, sources[shift]] + psi
        squares = np.square(np.subtract(pixels, means[c, sources[shift]], out=buffer), out=buffer)
        log_joint[:, c, shift] = -0.5 * (squares @ (1 / variance) + np.log(variance).sum())
    posterior = softmax(log_joint + model.log_prior, axis=(1, 2))
    posterior[posterior < 1e-30] = 0  # subnormal numbers would inflate the timing
    deviation, squared_deviation, noise = (
        np.zeros_like(means),
        np.zeros_like(means),
        np.zeros_like(psi),
    )
    for c, shift in pairs:
        indices, weights = sources[shift], posterior[:, c, shift]
        gain = phi[c, indices] / (phi[c, indices] + psi)
        deviation[c, indices] += gain * (
            weights @ np.subtract(pixels, means[c, indices], out=buffer)
        )
        squares, omega = (
            weights @ np.square(buffer, out=buffer),
            weights.sum() * phi[c, indices] * (1 - gain),
        )
        squared_deviation[c] += weights.sum() * phi[c]
        squared_deviation[c, indices] += gain**2 * squares + omega - weights.sum() * phi[c, indices]
        noise += (1 - gain) ** 2 * squares + omega
    sizes = posterior.sum(axis=(0, 2))[:, None]
    return means + deviation / sizes, squared_deviation / sizes, noise / len(pixels)


def score_pose(frame, weights, mask, appearance, shift, sigma=0.07, alpha=0.9):
    """Equation (12) for one `shift`, in float64 on all of `frame`: one operation in the paper."""
    mask, appearance = np.roll(mask, shift, (0, 1)), np.roll(appearance, shift, (0, 1))
    gaussian = np.exp(-0.5 * ((frame - appearance) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    return np.sum(
        weights * np.log(mask * (alpha * gaussian + 1 - alpha) + (1 - mask) * (1 - alpha))
    )


def count_tracked_operations(n_poses, n_frames, iterations=30):
    """The paper's count for one object: I₁ N + N² + I₂ N M₂, with I₂ = 1."""
    return n_poses * n_frames + n_frames**2 + n_frames * iterations
