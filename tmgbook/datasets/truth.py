"""Containers for images and their ground truth, which is for evaluation only."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ImageSet:
    """Unordered images, shaped (count, height, width), as floats in [0, 1].

    Attributes:
        labels: the class of each image, if known.
        shifts: (count, 2), the true (row, column) translation of each image's content.
        sources: the index of each image's frame in the source clip. Images that share a source
            must be in the same validation fold.
    """

    images: np.ndarray
    labels: np.ndarray | None = None
    shifts: np.ndarray | None = None
    sources: np.ndarray | None = None


@dataclass(frozen=True)
class Scene:
    """A generated video and its ground truth. Objects are listed front to back.

    Attributes:
        frames: (count, height, width), or with 3 channels in colour, as float32 in [0, 1].
        labels: (count, height, width), 0 for background and k where the k-th object is visible.
        poses: (objects, count, 3), the row and column in the frame of one fixed point of each
            object, and the object's angle in degrees, counter-clockwise on screen.
        background: the panorama of all frames, without objects, noise or exposure drift.
        camera_poses: (count, 2), the row and column in `background` of each frame's top left pixel.
        joints: (joints, count, 2), the row and column of each joint. Empty unless articulated.
        phases: (count,), the gait phase from 0 to 3. Empty except from `make_walker`.
        camera_matrices: (count, 2, 2), the camera's roll and zoom: a frame's pixel p lies at
            `camera_poses + camera_matrices @ p` in `background`. None unless hand-held.
    """

    frames: np.ndarray
    labels: np.ndarray
    poses: np.ndarray
    background: np.ndarray
    camera_poses: np.ndarray
    joints: np.ndarray
    phases: np.ndarray
    camera_matrices: np.ndarray | None = None
