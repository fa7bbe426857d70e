"""Give a sprite several masks and appearances: a mixture of images, inside the layer."""

import warnings
from dataclasses import replace

import numpy as np
lazy from sklearn.cluster import KMeans

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.filters import EPSILON, blur_image, premultiply_alpha
from tmgbook.imaging.warp import warp_image
from tmgbook.scene.config import Options
from tmgbook.scene.foreground.segmentation import Segmentation
from tmgbook.scene.refinement.sprite import Sprite


def cluster_views(segmentation: Segmentation, sprite: Sprite, options: Options) -> Sprite:
    """Cluster the frames by the `sprite`'s appearance. The next M-step learns each view."""
    frames, canvas = segmentation.frames, get_full_box(sprite.shape)
    times, images, weights = np.flatnonzero(sprite.areas > 0.5), [], []
    for time in times.tolist():
        inverse = np.linalg.inv(sprite.matrices[time])
        owned = sprite.instances[time].get_responsibility(get_full_box(frames.shape))
        image = warp_image(premultiply_alpha(frames.pixels[time], owned), inverse, canvas)
        images.append(blur_image(image, 1))
        visible = 1 - segmentation.foreground[time] + owned
        weights.append(warp_image(visible, inverse, canvas)[..., None])
    # A pixel that is hidden, or out of the frame, is imputed by its mean.
    mean = np.sum(images, axis=0) / (np.sum(weights, axis=0) + EPSILON)
    rows = (images + (1 - np.array(weights)) * mean).reshape(len(times), -1)
    view_count = int(np.clip(len(times) // 2, 1, options.n_views))
    with warnings.catch_warnings(action="ignore"):  # identical frames just leave a view unused
        clusters = KMeans(view_count, n_init=4, random_state=options.seed).fit_predict(rows)
    views = np.zeros_like(sprite.views)
    views[times] = np.unique(clusters, return_inverse=True)[1]
    masks, appearances = (x.repeat(views.max() + 1, 0) for x in (sprite.masks, sprite.appearances))
    return replace(sprite, masks=masks, appearances=appearances, views=views)
