"""Crop a mixture's latent images for display."""

import numpy as np

from tmgbook.mixture.tmg import TMG


def central(latent: np.ndarray, tmg: TMG) -> np.ndarray:
    """Crop the centre of each of the `latent` images to the size of `tmg`'s observed images."""
    height, width = tmg.noise_variance_.shape[:2]
    top, left = (latent.shape[1] - height) // 2, (latent.shape[2] - width) // 2
    return latent[:, top : top + height, left : left + width]
