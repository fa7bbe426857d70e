"""Geometric transformations of images. A matrix is 3 x 3, and acts on (row, column, 1)."""

from functools import lru_cache

import cv2
import numpy as np

from tmgbook.imaging.boxes import Box, Shape


def build_pose_matrices(
    origin: np.ndarray, poses: np.ndarray, stretches: np.ndarray | None = None
) -> np.ndarray:
    """The matrices (..., 3, 3) of p -> (row, column) + R(degrees) S (p - `origin`).

    `poses` are (..., 3): row, column and degrees. `stretches` are S, (..., 2, 2).
    """
    radians = np.radians(poses[..., 2])
    cos, sin = np.cos(radians), np.sin(radians)
    linear = np.stack([cos, -sin, sin, cos], axis=-1).reshape(*radians.shape, 2, 2)
    if stretches is not None:
        linear = linear @ stretches
    matrices = np.zeros((*linear.shape[:-2], 3, 3))
    matrices[..., :2, :2] = linear
    matrices[..., :2, 2] = poses[..., :2] - linear @ origin
    matrices[..., 2, 2] = 1
    return matrices


def build_box_matrix(box: Box) -> np.ndarray:
    """The matrix from the points of `image[box]` to those of `image`."""
    return np.array([[1, 0, box[0].start], [0, 1, box[1].start], [0, 0, 1]], float)


def build_resize_matrix(source: Shape, target: Shape) -> np.ndarray:
    """The matrix from the points of an image of shape `source` to those of a resized copy."""
    rows, columns = np.divide(target[:2], source[:2])
    return np.array([[rows, 0, (rows - 1) / 2], [0, columns, (columns - 1) / 2], [0, 0, 1]])


def compute_footprint(matrix: np.ndarray, source: Shape, target: Shape) -> Box:
    """The box in an image of shape `target` that a warped `source` covers. It may be empty."""
    height, width = source[:2]
    # Interpolation extends the source by one pixel beyond its edge.
    corners = matrix[:2] @ [[-1, -1, height, height], [-1, width, -1, width], [1, 1, 1, 1]]
    top, left = (np.floor(corners.min(axis=1)) + 1).clip(0, target[:2]).astype(int)
    bottom, right = np.ceil(corners.max(axis=1)).clip(0, target[:2]).astype(int)
    return slice(top, bottom), slice(left, right)


def warp_image(
    image: np.ndarray,
    matrix: np.ndarray,
    box: Box,
    nearest: bool = False,
    border: int = cv2.BORDER_CONSTANT,
    cubic: bool = False,
) -> np.ndarray:
    """The crop `box` of `image` warped by `matrix`, which maps its points to the target's.

    Interpolation is bilinear unless `nearest` or `cubic`, and OpenCV may round positions to 1/32 of
    a pixel. `border` is an OpenCV border mode; the default reads 0 outside the image.
    """
    rows, columns = box
    shape = (rows.stop - rows.start, columns.stop - columns.start, *image.shape[2:])
    if min(shape) <= 0:  # OpenCV takes an empty size to mean the size of the input
        return np.zeros(shape, image.dtype)
    shift = matrix[:2, 2] - (rows.start, columns.start)
    if nearest:  # a point halfway between two pixels then always reads the later one
        shift = shift - matrix[:2, :2] @ (1e-6, 1e-6)
    xy_matrix = np.column_stack([matrix[1::-1, 1::-1], shift[::-1]]).astype(float)
    method = cv2.INTER_NEAREST if nearest else cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    warped = cv2.warpAffine(image, xy_matrix, shape[1::-1], flags=method, borderMode=border)
    return warped.reshape(shape)


def remap_image(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Sample `image` at `positions` (h, w, 2), given as (x, y). Outside the image it reads 0."""
    sampled = cv2.remap(image, positions, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
    return sampled.reshape(*positions.shape[:2], *image.shape[2:])


def resize_image(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize to `shape`, by area averaging to shrink and bilinear interpolation to enlarge."""
    is_shrinking = shape[0] < image.shape[0] or shape[1] < image.shape[1]
    method = cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR
    resized = cv2.resize(image, (shape[1], shape[0]), interpolation=method)
    return resized.reshape(*shape[:2], *image.shape[2:])


@lru_cache(8)
def get_pixel_grid(shape: Shape) -> np.ndarray:
    """The (x, y) of each pixel of an image of `shape`, as (height, width, 2)."""
    return np.stack(list(np.indices(shape[:2], np.float32)[::-1]), axis=-1)


def accumulate_warped(sums: np.ndarray, image: np.ndarray, matrix: np.ndarray) -> None:
    """Add `image`, warped by `matrix`, to `sums` in place: one term of the paper's Σ T'x."""
    box = compute_footprint(matrix, image.shape, sums.shape)
    sums[box] += warp_image(image, matrix, box)
