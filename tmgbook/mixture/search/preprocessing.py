"""The copy of the images on which the search runs."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from tmgbook.imaging.warp import resize_image
from tmgbook.mixture.model import Data
from tmgbook.mixture.operator import Operator
from tmgbook.transforms import Transforms

MAX_PIXELS = 2500
MAX_UNFILTERED_PIXELS = 256  # a filter would mix most of so small an object with its background
DETAIL_FLOOR = 0.5  # of Φ and of Ψ, so that a flat region scores no better than texture
NEIGHBOUR_KERNEL = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]]) / 12
MAX_CORRELATION = 0.95  # with the neighbours' mean; from here up, all of that mean is subtracted
CONTRAST_SIGMA = 2  # pixels, of the window that measures local contrast


def downscale_data(data: Data, transforms: Transforms) -> Data:
    """Standardise `data` as float32, and resize it to `MAX_PIXELS` if `transforms.scalable`."""
    shape, colours = data.operator.image_shape, data.pixels.reshape(-1, data.operator.n_channels)
    centred = Data((colours - colours.mean(axis=0)).reshape(data.pixels.shape), data.operator)
    pixels = (centred.pixels / centred.variance**0.5).astype(np.float32)
    scale = (MAX_PIXELS / (shape[0] * shape[1])) ** 0.5
    if scale >= 1 or not transforms.scalable:
        return Data(pixels, data.operator)
    height, width = (max(1, int(scale * side)) for side in shape[:2])
    poses = transforms.poses.astype(float)  # each transformation keeps its index
    poses[:, :2] *= height / shape[0], width / shape[1]
    scaled = replace(transforms, poses=poses, interpolation="bilinear", resolution=1)
    pixels = np.array([resize_image(row.reshape(shape), (height, width)).ravel() for row in pixels])
    return Data(pixels, Operator(scaled.for_images((height, width, *shape[2:]))))


def extract_detail(data: Data) -> tuple[Data, float | None]:
    """High-pass filter the standardised `data`, and normalise its contrast. Also return a floor.

    The model treats pixels as independent, so a smooth background would outweigh the object.
    The strength of each step is estimated from `data`, and white noise is nearly unchanged.
    """
    if data.pixels.shape[1] <= MAX_UNFILTERED_PIXELS * data.operator.n_channels:
        return data, None
    images = data.pixels.reshape(-1, *data.operator.image_shape)
    neighbour_means = ndimage.correlate(images, NEIGHBOUR_KERNEL, mode="mirror", axes=(1, 2))
    smoothness = np.clip(np.mean(images * neighbour_means) / MAX_CORRELATION, 0, 1)
    detail = images - smoothness * neighbour_means
    energy = ndimage.gaussian_filter(detail**2, CONTRAST_SIGMA, axes=(1, 2))
    energy = energy / (energy.mean() or 1) + 1e-6
    uniformity = np.exp(2 * np.log(energy).mean())  # 1 if the contrast is constant
    detail /= np.sqrt((1 - uniformity) * energy + uniformity)
    pixels = detail.reshape(len(images), -1) / (detail.std() or 1)
    return Data(pixels, data.operator), DETAIL_FLOOR
