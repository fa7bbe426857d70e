"""Score a layer's poses in one frame, and select the best with a coarse-to-fine cascade."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tmgbook.layers.densities import compute_density, compute_outlier_density
from tmgbook.layers.model import Evidence, Layer
from tmgbook.layers.warp import to_frame

CASCADE = ((64, 100), (400, 12))  # for each stage: pixels sampled, and poses kept
GOLDEN_RATIO_STEP = 0.6180339887  # its multiples, modulo 1, are a low-discrepancy sequence


@dataclass(frozen=True)
class Template:
    """The support of a layer, ordered so that any prefix samples it evenly."""

    points: np.ndarray  # (3, n): homogeneous (row, column, 1), relative to the origin
    mask: np.ndarray  # π, (n,)
    colours: np.ndarray  # f, (C, n)
    sigma: float  # σ_f

    @classmethod
    def of(cls, layer: Layer, least: float = 0.02) -> Template:
        """Select the pixels of `layer` at which π exceeds the threshold `least`."""
        mask, colours = layer.mask.ravel(), layer.colours[:, layer.main_view]
        index = np.flatnonzero(mask > least)
        index = index[np.argsort(np.arange(len(index)) * GOLDEN_RATIO_STEP % 1)]
        rows, columns = np.divmod(index, layer.shape[1]) - layer.origin[:, None]
        points = np.array([rows, columns, np.ones(len(index))], np.float32)
        return cls(points, mask[index], colours.reshape(len(colours), -1)[:, index], layer.sigma)


def pose_scores(
    evidence: Evidence, time: int, template: Template, poses: np.ndarray, count: int | None = None
) -> np.ndarray:
    """Return Σ_i z log(1 - π + π p_f / p_b) at each of `poses`, in frame `time` of `evidence`.

    This is the sum over pixels in (7) or (12) minus the constant Σ_i z log p_b, so only the pixels
    of `template` contribute. The first `count` of them are used, or all if it is None.
    """
    height, width = evidence.maps.shape[2:]
    cos, sin = np.cos(np.radians(poses[:, 2])), np.sin(np.radians(poses[:, 2]))
    affine = np.array([[cos, -sin, poses[:, 0] + 0.5], [sin, cos, poses[:, 1] + 0.5]], np.float32)
    rows, columns = np.floor(affine.mT @ template.points[:, :count])  # each (poses, count)
    in_bounds = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    index = (rows * width + columns).astype(np.intp)
    pixels = np.array([plane.take(index, mode="clip") for plane in evidence.pixels[:, time]])
    weights = evidence.weights[time].take(index, mode="clip") * in_bounds  # z or w

    colours = template.colours[:, None, :count]
    u = compute_outlier_density(pixels, evidence.outliers)
    ratio = compute_density(pixels, colours, template.sigma, evidence.alpha, u)
    ratio /= evidence.behind_density[time].take(index, mode="clip")  # p_f / p_b
    ratio *= template.mask[:count]
    ratio += 1 - template.mask[:count]
    return np.vecdot(weights, np.log(ratio, out=ratio))


def find_best_poses(
    evidence: Evidence, time: int, template: Template, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best of `poses` in frame `time` of `evidence`, best first, and their scores.

    Each stage of `CASCADE` prunes on a sample of `template`. The final scores use all of it.
    """
    for pixel_count, keep_count in CASCADE:
        if len(poses) > 2 * keep_count:
            scores = pose_scores(evidence, time, template, poses, pixel_count)
            poses = select_top_k(poses, scores, keep_count)
    scores = pose_scores(evidence, time, template, poses)
    order = np.argsort(-scores, kind="stable")
    return poses[order], scores[order]


def select_top_k(candidates: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """Return the `k` `candidates` with the highest `scores`, in their original order."""
    return candidates[np.sort(np.argsort(-scores, kind="stable")[:k])]


def build_window_steps(window: int, angles: ArrayLike = (0,)) -> np.ndarray:
    """Return each integer shift in a square of side `window` at all `angles`, smallest first."""
    shifts = np.arange(window) - window // 2
    steps = np.stack(np.meshgrid(shifts, shifts, angles, indexing="ij"), axis=-1).reshape(-1, 3)
    return steps[np.argsort(np.vecdot(steps, steps), kind="stable")].astype(float)


def offset_pose(pose: np.ndarray, steps: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """Return `pose` offset by each of `steps`, with rotations about the layer's point `pivot`."""
    poses = pose + steps
    if steps[:, 2].any():
        poses[:, :2] += np.round(to_frame(pivot, pose) + steps[:, :2] - to_frame(pivot, poses))
    return poses
