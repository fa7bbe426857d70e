"""The generative process of (4)."""

import numpy as np

from tmgbook.mixture.chain import build_transitions
from tmgbook.mixture.model import Parameters
from tmgbook.mixture.operator import Operator, build_variance_map


def sample_images(
    model: Parameters, operator: Operator, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `count` flattened images from `model`, (count, N). A temporal model gives a video."""
    if model.temporal:
        clusters, transform_indices = _sample_path(model, operator, count, rng)
    else:
        clusters = rng.choice(len(model.weights), count, p=model.weights)
        transform_indices = rng.choice(operator.n_transforms, count, p=model.transform_prior)
    variances = model.variances[clusters]
    latent = rng.normal(model.means[clusters], 0 if model.after_warp else np.sqrt(variances))  # (2)
    for image, cluster in zip(latent, clusters, strict=True):
        image += model.loadings[cluster] @ rng.standard_normal(model.loadings.shape[2])
    noise_variances = np.tile(model.noise_variance, (count, 1))
    warped = np.empty_like(noise_variances)
    for index in np.unique(transform_indices):
        gamma, rows = operator.gammas[index], transform_indices == index
        warped[rows] = latent[rows] @ gamma.T
        if model.after_warp:
            noise_variances[rows] += variances[rows] @ build_variance_map(gamma).T
    return rng.normal(warped + model.fixed_pattern, np.sqrt(noise_variances))  # (3)


def _sample_path(
    model: Parameters, operator: Operator, n_frames: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw a cluster and a transformation index for each frame, (2, `n_frames`)."""
    transitions, n_transforms = build_transitions(operator, model.steps), operator.n_transforms
    path = [(rng.choice(len(model.weights)), rng.choice(n_transforms))]
    for _ in range(n_frames - 1):
        cluster, transform_index = path[-1]
        weights = transitions.apply(np.eye(1, n_transforms, transform_index))[0]
        next_cluster = rng.choice(len(model.weights), p=model.switches[cluster])
        path.append((next_cluster, rng.choice(n_transforms, p=weights / weights.sum())))
    return np.transpose(path)
