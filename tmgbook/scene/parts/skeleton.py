"""Add limbs to a root greedily, as the paper adds objects: each explains what is left."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.warp import warp_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.parts.limbs import Limb, bend_limb, draw_limbs, score_limbs, search_limb


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A root and its limbs, on a canvas where the root is at rest."""

    matrices: np.ndarray  # (T, 3, 3), from the canvas to each frame
    root: np.ndarray | None  # (h, w), boolean. None if the limbs hang on the background
    limbs: list[Limb]
    score: float  # the evidence that they all cover, as a mean over frames

    def measure_distances(self, regions: np.ndarray) -> Iterator[np.ndarray]:
        """For each frame, (parts, n): how far the n pixels of `regions` lie outside each part.

        The root comes first. A limb is in front of its parent, so its distance goes below 0.
        """
        if self.root is not None:
            root_distances = cv2.distanceTransform(np.uint8(~self.root), cv2.DIST_L2, 3)
        for time, region in enumerate(regions):
            points = _map_pixels(region, self.matrices[time])
            distances = [np.full(len(points), np.inf)]
            if self.root is not None:
                indices = np.rint(points).astype(int).clip(0, np.subtract(self.root.shape, 1))
                distances[0] = root_distances[*indices.T]
            for limb in self.limbs:
                offsets = (points @ (1, 1j) - limb.joints[time]) * np.exp(-1j * limb.angles[time])
                axis = offsets.real.clip(limb.radius, limb.length - limb.radius)
                distances.append(np.maximum(np.abs(offsets - axis) - limb.radius, -0.5))
            yield np.array(distances)


def fit_skeleton(
    regions: np.ndarray,
    hidden: np.ndarray,
    motions: np.ndarray,
    has_root: bool,
    ordered: bool,
    max_count: float,
) -> Skeleton:
    """Fit limbs to an object's boolean `regions`, (T, H, W).

    Args:
        hidden: where another object may hide this one.
        motions: (T, 3, 3), from the root's coordinates to each frame's.
        has_root: False if `motions` are the background's, and all of the object is limbs.
        max_count: the maximum number of limbs.
    """
    side = CONFIG.canvas_side
    matrices, evidence = _build_evidence(regions, hidden, motions)
    coverage = (evidence > 0).sum(axis=0) / np.maximum(
        (evidence != 0).sum(axis=0), len(evidence) / 2
    )
    root = has_root & (coverage > 1 - CONFIG.root_tolerance)
    score = float(evidence.mean(axis=0)[root].sum())
    evidence[:, root] = -CONFIG.overlap_cost
    if has_root:  # a joint lies just inside the root
        allowed = root > cv2.erode(np.uint8(root), np.ones((side // 4 + 1,) * 2, np.uint8))
    else:
        allowed = cv2.dilate(np.uint8(coverage > coverage.max() / 4), np.ones((side // 2,) * 2)) > 0
    spacing = max(3, round((allowed.sum() / 50) ** 0.5))
    joints = spacing * np.argwhere(allowed[::spacing, ::spacing]) @ (1, 1j)
    joints = np.tile(joints[:, None], len(evidence))
    lengths = np.geomspace(side / 2, 3 * side / (2 if has_root else 1), 5)

    # Only a wide swing shows that a whole object is a limb.
    min_gain = CONFIG.min_part_gain * side**2 * (1 if has_root else 4)
    min_gain = max(min_gain, CONFIG.min_area / abs(np.linalg.det(matrices[0])))
    min_swing = np.radians(CONFIG.min_swing) * (1 if has_root else 4)
    limbs: list[Limb] = []
    while len(joints) and len(limbs) < max_count:
        limb = search_limb(evidence, joints, lengths, spacing, ordered)
        added, gain = [limb], score_limbs([limb], evidence)
        swings = np.exp(1j * limb.angles).std() > min_swing
        if gain < min_gain or not (swings or has_root):
            break
        if swings and len(limbs) + 2 <= max_count:
            bent = bend_limb(limb, len(limbs), evidence, ordered)
            if score_limbs(bent, evidence) - gain > max(CONFIG.min_bend_gain * gain, min_gain):
                added = bent
        limbs += added if swings else []  # what does not swing stays with the root
        score += score_limbs(added, evidence)
        evidence[draw_limbs(added, evidence.shape, 2) & (evidence > 0)] = -CONFIG.overlap_cost
    return Skeleton(matrices, root if has_root else None, limbs, score)


def _build_evidence(
    regions: np.ndarray, hidden: np.ndarray, motions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices from a canvas to the frames, and the evidence on that canvas."""
    side = CONFIG.canvas_side
    scale = np.median(np.count_nonzero(regions, axis=(1, 2))) ** 0.5 / side
    matrices = motions @ np.diag([scale, scale, 1])
    points = np.vstack([*map(_map_pixels, regions, matrices, strict=True)])
    low, high = np.quantile(points, [1e-3, 1 - 1e-3], axis=0) + [[-side / 2], [side / 2]]
    matrices = matrices @ [[1, 0, low[0]], [0, 1, low[1]], [0, 0, 1]]
    canvas = get_full_box(tuple(np.ceil(high - low).astype(int)))
    signs = np.where(regions, np.float32(1), np.float32(-CONFIG.limb_miss_cost) * ~hidden)
    inverses = np.linalg.inv(matrices)
    return matrices, np.array(
        [warp_image(*pair, canvas) for pair in zip(signs, inverses, strict=True)]
    )


def _map_pixels(region: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The canvas points (n, 2) of the pixels of `region`. `matrix` maps the canvas to the frame."""
    return (np.argwhere(region) - matrix[:2, 2]) @ np.linalg.inv(matrix[:2, :2]).T
