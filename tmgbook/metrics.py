"""Evaluation metrics, which compare a model's output with ground truth that it was not given."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def purity(labels: np.ndarray, clusters: np.ndarray) -> float:
    """Return the fraction of images that have the most frequent label of their cluster.

    `labels` has a scalar or a row for each image, and `clusters` has its cluster index.
    """
    groups = [labels[clusters == cluster] for cluster in np.unique(clusters)]
    mode_counts = [np.unique(group, axis=0, return_counts=True)[1].max() for group in groups]
    return float(sum(mode_counts) / len(labels))


def shift_recovery(planted: np.ndarray, found: np.ndarray, clusters: np.ndarray) -> float:
    """Return the fraction of shifts that are estimated exactly, up to one offset per cluster.

    `planted` has each image's true (row, column) shift, the first two columns of `found` its
    estimate, and `clusters` its cluster index.
    """
    return purity(found[:, :2] - planted, clusters)


def sharpness(images: np.ndarray) -> np.ndarray:
    """Return the root mean square difference between adjacent pixels, for each of `images`."""
    gradients = [np.diff(images, axis=axis).reshape(len(images), -1) for axis in (1, 2)]
    return np.sqrt(np.mean(np.hstack(gradients) ** 2, axis=1))


def match_layers(truth: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the layer assigned to each true object (or -1), and their IoU.

    `truth` and `labels` are label maps: 0 for background, k for the k-th object or layer. The IoU
    is the intersection over union of the visible pixels, over the whole clip.
    """
    intersection = np.zeros((int(truth.max()) + 1, int(labels.max()) + 1))
    np.add.at(intersection, (truth.ravel(), labels.ravel()), 1)
    union = intersection.sum(axis=0) + intersection.sum(axis=1)[:, None] - intersection
    iou = (intersection / union.clip(1))[1:, 1:]
    object_indices, layer_indices = linear_sum_assignment(iou, maximize=True)
    matches, scores = np.full(len(iou), -1), np.zeros(len(iou))
    matches[object_indices] = layer_indices
    scores[object_indices] = iou[object_indices, layer_indices]
    return matches, scores


def pose_errors(truth: np.ndarray, poses: np.ndarray, areas: np.ndarray) -> tuple[float, float]:
    """Return the root mean square error of `poses` (T, 3) against `truth`, in pixels and degrees.

    A layer's origin and zero angle are arbitrary, so the best constant offsets are removed. Only
    frames in which the object's visible `areas` (T,) exceed a quarter of their maximum count.
    """
    truth, poses = (values[areas > areas.max() / 4] for values in (truth, poses))
    rotations = np.exp(1j * np.radians(poses[:, 2] - truth[:, 2]))
    degrees = np.angle(rotations / rotations.mean(), deg=True)
    # With points as row + i column, a rotation is a complex product.
    offsets = (poses - truth)[:, :2] @ (1, 1j) * np.exp(-1j * np.radians(truth[:, 2]))
    return float(offsets.std()), float(degrees.std())
