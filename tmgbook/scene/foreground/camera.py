"""The camera: its flow from each frame to the next, and its pose in the panorama."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import cv2
import numpy as np

from tmgbook.imaging.alignment import POSE_LIMITS, build_affine_matrices
from tmgbook.imaging.boxes import Shape
from tmgbook.imaging.warp import build_resize_matrix, get_pixel_grid
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_inlier_median
from tmgbook.scene.features import Flow, FramePair


@dataclass(frozen=True, eq=False)
class Camera:
    """The camera's parameters, measured in frames of `shape`."""

    shape: Shape
    is_moving: bool
    poses: np.ndarray  # (T, 6): of each frame, about its centre, in the panorama
    gains: np.ndarray  # (T,): how much brighter each frame is than the panorama
    coefficients: dict[FramePair, np.ndarray]  # (6, 2): of its flow, in the quadratic basis
    parallax: np.ndarray | None = None  # (T, H, W, 2): the further flow of points off that plane

    @classmethod
    def create(cls, shape: Shape, count: int, is_moving: bool) -> Self:
        """A camera with the identity pose and a gain of 1 in `count` frames."""
        return cls(shape, is_moving, np.zeros((count, 6)), np.ones(count), {})

    @property
    def centre(self) -> np.ndarray:
        return (np.array(self.shape) - 1) / 2

    def build_matrices(self, shape: Shape) -> np.ndarray:
        """(T, 3, 3) from frames of `shape` to a panorama of the same resolution."""
        if not self.is_moving:
            return np.tile(np.eye(3), (len(self.poses), 1, 1))
        scaling = build_resize_matrix(self.shape, shape)
        return scaling @ build_affine_matrices(self.centre, self.poses) @ np.linalg.inv(scaling)

    def predict_flow(self, pair: FramePair, shape: Shape) -> np.ndarray:
        """The flow that the camera causes between a `pair` of frames of `shape`."""
        coefficients = self.coefficients.get(pair, np.zeros((6, 2), np.float32))
        coefficients = coefficients * np.divide(shape, self.shape, dtype=np.float32)[::-1]
        basis = get_quadratic_basis(shape).reshape(6, -1)
        return cv2.merge(list((coefficients.T @ basis).reshape(2, *shape)))


@lru_cache(4)
def get_quadratic_basis(shape: Shape) -> np.ndarray:
    """(6, H, W): 1, x, y, x², xy and y², in which a plane's flow is linear. x and y reach ±1."""
    x, y = cv2.split((2 * get_pixel_grid(shape) + 1) / np.array(shape[::-1], np.float32) - 1)
    return np.array([np.ones_like(x), x, y, x * x, x * y, y * y])


def estimate_global_motion(camera: Camera, flow: Flow, weights: np.ndarray) -> Camera:
    """Fit the coefficients to `flow` by iteratively reweighted least squares.

    `weights`, (T, H, W), is the probability that each pixel is background.
    """
    design = np.asfortranarray(_subsample(np.moveaxis(get_quadratic_basis(camera.shape), 0, 2)))
    coefficients = {}
    for pair, vectors in flow.vectors.items():
        observed, prior = _subsample(vectors), _subsample(weights[pair[0]]).ravel()
        prior = prior * (_subsample(flow.confidence[pair]).ravel() + CONFIG.min_outlier_fraction)
        if pair in camera.coefficients:
            fitted, iteration_count = design @ camera.coefficients[pair], 2
        else:  # start from the shift that most of the background shares
            fitted, iteration_count = compute_inlier_median(observed, prior), 5
        for _ in range(iteration_count):
            squared = np.square(observed - fitted) @ np.ones(2, np.float32)
            variance = 2 * compute_inlier_median(squared, prior) + CONFIG.flow_sigma**2
            weighted = design.T * (prior / (1 + squared / variance) ** 2)
            solution = np.linalg.solve(weighted @ design + 1e-3 * np.eye(6), weighted @ observed)
            coefficients[pair] = solution.astype(np.float32)
            fitted = design @ coefficients[pair]
    return replace(camera, coefficients=coefficients)


def integrate_motion(camera: Camera) -> Camera:
    """Initial poses: the pan, roll and zoom between frames, composed one after another."""
    design = _subsample(np.moveaxis(get_quadratic_basis(camera.shape), 0, 2))
    # In complex numbers row + i column, a roll and a zoom are one product.
    points = _subsample(get_pixel_grid(camera.shape)) @ (1j, 1) - camera.centre @ (1, 1j)
    projection = np.linalg.pinv(np.column_stack([points, np.ones_like(points)]))
    factor, position, poses = 1 + 0j, 0j, np.zeros_like(camera.poses)
    for time in range(1, len(poses)):
        targets = points + design @ camera.coefficients[time, time - 1] @ (1j, 1)
        step_factor, shift = projection @ targets
        factor, position = factor * step_factor, position + factor * shift
        log_scale = np.log(abs(factor)).clip(-POSE_LIMITS[3], POSE_LIMITS[3])
        factor *= np.exp(log_scale) / abs(factor)
        poses[time, :4] = position.real, position.imag, np.angle(factor, deg=True), log_scale
    return replace(camera, poses=poses)


def _subsample(image: np.ndarray) -> np.ndarray:
    """One pixel in 16, as rows of channels."""
    return np.atleast_3d(image)[2::4, 2::4].reshape(-1, np.atleast_3d(image).shape[2])
