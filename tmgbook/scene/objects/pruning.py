"""Return to the background those tracks that are too brief, or that go nowhere."""

import numpy as np

from tmgbook.imaging.boxes import find_bounding_box
from tmgbook.imaging.filters import (
    compute_gradients,
    compute_squared_norm,
    premultiply_alpha,
    unpremultiply_alpha,
)
from tmgbook.imaging.warp import warp_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.foreground.segmentation import Segmentation
from tmgbook.scene.objects.fragments import count_areas


def prune_objects(segmentation: Segmentation, labels: np.ndarray) -> np.ndarray:
    """The `labels` (T, H, W) of the objects that are kept, numbered from 1 by total area."""
    totals = count_areas(labels).sum(axis=1)
    # As in the Bayesian information criterion, a layer's cost grows with log T. A background that
    # moves or drifts leaves more false blobs.
    is_moving = segmentation.camera.is_moving
    unsteadiness = 1 if is_moving else segmentation.background.drift
    min_total = CONFIG.layer_penalty * (1 + 4 * unsteadiness) * np.log(len(labels))

    def is_object(label: int) -> bool:
        regions = labels == label
        # Leaves and flags move, but they stay in one small spot.
        travels = is_moving or regions.any(axis=0).mean() > CONFIG.min_swept_fraction
        return (
            travels and measure_static_fraction(segmentation, regions) < CONFIG.max_static_fraction
        )

    ranked = 1 + np.argsort(-totals[1:], kind="stable")
    kept = [*filter(is_object, ranked[totals[ranked] > min_total].tolist())]
    mapping = np.zeros(len(totals), labels.dtype)
    mapping[kept] = 1 + np.arange(len(kept))
    return mapping[labels]


def measure_static_fraction(segmentation: Segmentation, regions: np.ndarray) -> float:
    """The fraction of boolean `regions` whose point in the panorama looks the same much later."""
    frames, camera = segmentation.frames, segmentation.camera
    cameras, times = camera.build_matrices(frames.shape), np.flatnonzero(regions.any(axis=(1, 2)))
    # The gaps are uneven, or a periodic motion could be sampled at one phase each time.
    indices = np.arange(0, len(times), len(times) // 8 + 1)
    gaps = 1 + np.random.default_rng(0).integers(
        len(times) // 5, 3 * len(times) // 5 + 1, len(indices)
    )
    static_count, total = 0.0, 0.0
    for time, later in zip(times[indices], times[(indices + gaps) % len(times)], strict=True):
        box, matrix = (
            find_bounding_box(regions[time]),
            np.linalg.inv(cameras[time]) @ cameras[later],
        )
        sums = warp_image(premultiply_alpha(frames.pixels[later], frames.valid), matrix, box)
        (expected, valid), pixels = unpremultiply_alpha(sums), frames.pixels[time][box]
        tolerance: np.ndarray | float = (3 * segmentation.background.sigma) ** 2
        if camera.is_moving:  # allow a pixel of misalignment
            tolerance += sum(map(compute_squared_norm, compute_gradients(pixels)))
        weights = regions[time][box] * valid
        is_static = compute_squared_norm(pixels - expected) < tolerance
        static_count += float(np.vdot(weights, is_static))
        total += weights.sum() + 1
    return static_count / total
