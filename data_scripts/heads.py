"""Track the head in the carphone clip and extract it, centred and downsampled by 3."""

from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage, optimize
from sources import read_video

FIRST_POSE = (58.5, 88.0, 12.0)  # row, column, degrees counter-clockwise
SEMI_AXES = (43, 25)
SHAPE, FACTOR = (44, 28), 3
OFFSETS = np.stack([axis - axis.mean() for axis in np.indices(np.multiply(SHAPE, FACTOR))])


def rotate_points(points: np.ndarray, degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.stack([cos * points[0] - sin * points[1], sin * points[0] + cos * points[1]])


def compute_radius(points: np.ndarray) -> np.ndarray:
    """Return the normalised radius of `points`, below 1 inside the axis-aligned ellipse."""
    return np.hypot(points[0] / SEMI_AXES[0], points[1] / SEMI_AXES[1])


def sample_frame(frame: np.ndarray, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    rows, columns = rotate_points(points, pose[2])
    return ndimage.map_coordinates(frame, [rows + pose[0], columns + pose[1]], order=1)


def track_head(frames: np.ndarray) -> np.ndarray:
    """Register `frames` rigidly to the first, then twice to the mean head, which avoids drift."""
    frames = ndimage.gaussian_filter(frames, (0, 1.5, 1.5))
    points = OFFSETS[:, compute_radius(OFFSETS) < 1.05]
    poses = [np.array(FIRST_POSE)]

    def compute_residuals(pose: np.ndarray, frame: np.ndarray, template: np.ndarray) -> np.ndarray:
        difference = sample_frame(frame, points, pose) - template
        return difference - difference.mean()

    for _ in range(3):
        aligned = [
            sample_frame(frame, points, pose) for frame, pose in zip(frames, poses, strict=False)
        ]
        template = np.mean(aligned, 0)
        pose, poses = poses[0], []
        for frame in frames:
            pose = optimize.least_squares(
                compute_residuals, pose, args=(frame, template), loss="soft_l1", f_scale=0.1
            ).x
            poses.append(pose)
    return np.array(poses)


def build_heads(source_directory: Path, output_directory: Path) -> None:
    """Write heads.npz to `output_directory`, from the video in `source_directory`."""
    rgb_frames = read_video("carphone_pristine.mp4", source_directory, range(120))
    frames = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in rgb_frames]) / 255
    layers = []
    for frame, (row, column, degrees) in zip(frames, track_head(frames), strict=True):
        # Translation is removed. Rotation is kept, as a pose for the clusters to learn.
        mask = compute_radius(rotate_points(OFFSETS, -degrees)) < 1
        layers.append([mask * sample_frame(frame, OFFSETS, np.array([row, column, 0])), mask])
    downsampled = np.reshape(layers, (-1, 2, SHAPE[0], FACTOR, SHAPE[1], FACTOR)).mean((3, 5))
    pixels = np.rint(255 * downsampled).astype(np.uint8)
    np.savez_compressed(output_directory / "heads.npz", heads=pixels[:, 0], masks=pixels[:, 1])
