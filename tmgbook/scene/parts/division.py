"""Divide each object into parts, and give each part its labels and its trajectory."""

from collections.abc import Iterator

import cv2
import numpy as np

from tmgbook.imaging.alignment import build_affine_matrices
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.densities import normalize_histogram
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.foreground.segmentation import Segmentation
from tmgbook.scene.objects.poses import Trajectory, estimate_trajectory
from tmgbook.scene.parts.limbs import Limb
from tmgbook.scene.parts.skeleton import Skeleton, fit_skeleton


def learn_parts(
    segmentation: Segmentation, labels: np.ndarray, options: Options
) -> tuple[np.ndarray, list[Trajectory]]:
    """From the objects' `labels` (T, H, W), the parts' labels and the trajectory of each."""
    part_labels, trajectories = np.zeros_like(labels), list[Trajectory]()
    object_count = int(labels.max())
    for label in range(1, object_count + 1):
        # With `n_objects`, one layer is reserved for each object that is still to come.
        max_count = (options.n_objects or np.inf) - len(trajectories) - (object_count - label)
        regions = labels == label
        times = np.flatnonzero(regions.any(axis=(1, 2)))
        root, skeleton = _fit_object(segmentation, regions, times, max(max_count, 1), options)
        trajectories += [root] if skeleton.root is not None else []
        offset = len(trajectories)  # a limb's label is this plus its number
        for time, numbers in zip(
            times, _label_pixels(segmentation.frames, skeleton, regions, times), strict=True
        ):
            part_labels[time][regions[time]] = offset + numbers
        for limb in skeleton.limbs:
            root_label = 0 if skeleton.root is None else offset
            parent = root_label if limb.parent is None else offset + 1 + limb.parent
            poses = _compute_poses(limb, skeleton.matrices)
            trajectories.append(Trajectory.interpolate(poses, times, len(labels), parent))
    return part_labels, trajectories


def extract_core(region: np.ndarray) -> np.ndarray:
    """The thick part of a boolean `region`: its morphological opening by a wide disc."""
    depths = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    radius = CONFIG.core_ratio * depths.max()
    return region & (
        cv2.distanceTransform(np.uint8(depths <= radius), cv2.DIST_L2, 3) <= radius + 1
    )


def _fit_object(
    segmentation: Segmentation,
    regions: np.ndarray,
    times: np.ndarray,
    max_count: float,
    options: Options,
) -> tuple[Trajectory, Skeleton]:
    """The trajectory of the object's core, and limbs that hang on that or on the background."""
    frames, foreground = segmentation.frames, segmentation.foreground
    root = estimate_trajectory(frames, foreground, np.array([*map(extract_core, regions)]), options)
    regions = regions[times]
    hidden = (foreground[times] > 0.5) & ~regions
    motions = build_affine_matrices(np.zeros(2), root.poses[times])
    skeleton = fit_skeleton(regions, hidden, motions, True, options.ordered, max_count - 1)

    # The trunk of a person who stands still is background, and the object is only an arm.
    cameras = segmentation.camera.build_matrices(frames.shape)[times]
    extent = np.ptp((cameras @ motions)[:, :2, 2], axis=0).max()
    if extent < 4 * (regions.sum() / len(times)) ** 0.5:
        motions = np.linalg.inv(cameras)
        anchored = fit_skeleton(regions, hidden, motions, False, options.ordered, max_count)
        if anchored.limbs and anchored.score > CONFIG.min_anchored_ratio * skeleton.score:
            return root, anchored
    return root, skeleton


def _label_pixels(
    frames: FrameSequence, skeleton: Skeleton, regions: np.ndarray, times: np.ndarray
) -> Iterator[np.ndarray]:
    """For each of the `times`, the part of each pixel of `regions`, by distance and colour."""
    distances = list(skeleton.measure_distances(regions[times]))
    bins = [frames.bin_indices[time][regions[time]] for time in times]
    counts = np.zeros((len(skeleton.limbs) + 1, frames.bin_count))
    np.add.at(counts, (np.hstack(distances).argmin(axis=0), np.hstack(bins)), 1)
    colour_costs = -np.log(normalize_histogram(counts, frames.channels))
    for distance, indices in zip(distances, bins, strict=True):
        yield np.argmin(distance + colour_costs[:, indices], axis=0)


def _compute_poses(limb: Limb, matrices: np.ndarray) -> np.ndarray:
    """The poses (T, 6) of the `limb`'s middle in the frames, to which `matrices` map its canvas."""
    middles = limb.locate(limb.length / 2)
    points = np.column_stack([middles.real, middles.imag, np.ones(len(matrices))])
    angles = limb.angles + np.unwrap(np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0]))
    poses = np.zeros((len(matrices), 6))
    poses[:, :2] = np.matvec(matrices, points)[:, :2]
    poses[:, 2] = np.degrees(angles - np.median(angles))
    return poses
