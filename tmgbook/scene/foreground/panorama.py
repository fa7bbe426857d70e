"""The background's template, and the camera's poses and gains relative to it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from tmgbook.imaging.alignment import align_template
from tmgbook.imaging.boxes import Shape, get_full_box
from tmgbook.imaging.filters import premultiply_alpha, sharpen_image, unpremultiply_alpha
from tmgbook.imaging.warp import accumulate_warped, warp_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.foreground.camera import Camera


@dataclass(frozen=True, eq=False)
class Panorama:
    """b of (4), premultiplied by the total weight of the frames that show each pixel."""

    sums: np.ndarray  # (height, width, C + 1)
    matrices: np.ndarray  # (T, 3, 3), from each frame to `sums`

    def render_frame(self, time: int, shape: Shape) -> np.ndarray:
        """`sums` in the coordinates of frame `time`, which has `shape`."""
        return warp_image(self.sums, np.linalg.inv(self.matrices[time]), get_full_box(shape))


def build_panorama(frames: np.ndarray, weights: Iterable[np.ndarray], camera: Camera) -> Panorama:
    """The mean of `frames` (T, H, W, C) with `weights`, each at the pose that `camera` gives."""
    height, width, channels = frames.shape[1:]
    matrices = camera.build_matrices((height, width))
    corners = matrices[:, :2] @ [[0, 0, height - 1, height - 1], [0, width - 1] * 2, [1] * 4]
    # The first frame's pixels coincide with the panorama's, so a camera at rest blurs nothing.
    first = matrices[0, :2, 2].copy()
    top_left = first + np.floor(corners.min(axis=(0, 2)) - first)
    matrices[:, :2, 2] -= top_left
    shape = np.ceil(corners.max(axis=(0, 2)) - top_left).astype(int) + 1
    sums = np.zeros((*shape, channels + 1), np.float32)
    for frame, weight, matrix in zip(frames, weights, matrices, strict=True):
        sharpened = sharpen_image(frame, matrix) if camera.is_moving else frame
        accumulate_warped(sums, premultiply_alpha(sharpened, weight), matrix)
    return Panorama(sums, matrices)


def align_camera(frames: FrameSequence, camera: Camera, weights: np.ndarray) -> Camera:
    """Refine each frame's pose and gain against a panorama, with pixel `weights` (T, H, W)."""
    brightness = frames.pixels[..., :1] / camera.gains.astype(np.float32)[:, None, None, None]
    panorama = build_panorama(brightness, weights, camera)
    mean, total = unpremultiply_alpha(panorama.sums)
    target = cv2.merge([mean, np.minimum(total, 1)])
    offset = np.zeros(6)  # of the panorama's corner
    offset[:2] = (panorama.matrices - camera.build_matrices(frames.shape))[0, :2, 2]
    prior_sigmas = np.array([10, 10, 1, 2 * CONFIG.scale_sigma, 1e-6, 1e-6])  # no shear

    def align_frame(time: int) -> tuple[np.ndarray, float]:
        frame, weight, pose = brightness[time], weights[time], camera.poses[time] + offset
        expected = unpremultiply_alpha(panorama.render_frame(time, frames.shape))[0]
        pseudocount = 1 + 5 * CONFIG.noise_sigma * weight.sum()  # gives black a gain of 1
        gain = (np.vdot(weight, frame) + pseudocount) / (np.vdot(weight, expected) + pseudocount)
        if camera.is_moving:
            template, prior = (frame / gain, weight[..., None]), (pose, prior_sigmas)
            pose = align_template(*template, camera.centre, target, pose, prior)
        return pose - offset, gain

    poses, gains = map(np.array, zip(*map(align_frame, range(len(frames))), strict=True))
    gains = camera.gains * gains
    return replace(camera, poses=poses, gains=gains / np.median(gains))
