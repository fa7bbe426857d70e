"""Warp images between layer coordinates and frame coordinates: the paper's T and its transpose T'.

Points are (row, column), with pixel centres at integers. A pose (row, column, degrees) maps a
layer's point p to (row, column) + R(degrees) S (p - origin), where S is an optional stretch.
A warp returns a bounding box within the target's `shape`, and the patch of pixels in that box.
Interpolation is bilinear, or nearest-neighbour if `nearest` is set.
"""

import numpy as np

from tmgbook.imaging.boxes import Box, Shape
from tmgbook.imaging.warp import build_pose_matrices, compute_footprint, warp_image


def to_frame(
    points: np.ndarray, poses: np.ndarray, stretches: np.ndarray | None = None
) -> np.ndarray:
    """Map `points` (..., 2), relative to the origin, through `stretches` and `poses` (..., 3)."""
    linear = build_pose_matrices(np.zeros(2), poses, stretches)[..., :2, :2]
    return poses[..., :2] + np.vecdot(linear, points[..., None, :])


def place(
    maps: np.ndarray,
    origin: np.ndarray,
    pose: np.ndarray,
    shape: Shape,
    nearest: bool = False,
    stretch: np.ndarray | None = None,
) -> tuple[Box, np.ndarray]:
    """Apply T: warp `maps` (F, h, w) about `origin`, by `stretch` and `pose`, into a frame."""
    return _warp_planes(maps, build_pose_matrices(origin, pose, stretch), shape, nearest)


def lift(
    maps: np.ndarray, origin: np.ndarray, pose: np.ndarray, shape: Shape, nearest: bool = False
) -> tuple[Box, np.ndarray]:
    """Apply T': warp a frame's `maps` (F, H, W) onto a layer with this `origin` and `pose`."""
    return _warp_planes(maps, np.linalg.inv(build_pose_matrices(origin, pose)), shape, nearest)


def lift_all(
    maps: np.ndarray,
    origin: np.ndarray,
    poses: np.ndarray,
    shape: Shape,
    times: np.ndarray,
    nearest: bool = False,
) -> np.ndarray:
    """`lift` the frames `times` of `maps` (F, T, H, W) by `poses`, zero-padded to `shape`."""
    warped = np.zeros((len(maps), len(times), *shape), np.float32)
    inverses = np.linalg.inv(build_pose_matrices(origin, poses))
    for index, (time, inverse) in enumerate(zip(times, inverses, strict=True)):
        box, patch = _warp_planes(maps[:, time], inverse, shape, nearest)
        warped[:, index, *box] = patch
    return warped


def pad_patch(box: Box, patch: np.ndarray, shape: Shape) -> np.ndarray:
    """Return an array (F, *`shape`) that holds `patch` in `box`, and zeros elsewhere."""
    padded = np.zeros((len(patch), *shape), np.float32)
    padded[:, *box] = patch
    return padded


def _warp_planes(
    maps: np.ndarray, matrix: np.ndarray, shape: Shape, nearest: bool
) -> tuple[Box, np.ndarray]:
    box = compute_footprint(matrix, maps.shape[1:], shape)
    planes = maps.astype(np.float32, copy=False)
    return box, np.array([warp_image(plane, matrix, box, nearest) for plane in planes])
