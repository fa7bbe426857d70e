"""The background model and its EM step: equations (3) to (5)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmgbook.imaging.boxes import Shape
from tmgbook.layers import densities
from tmgbook.layers.densities import EPSILON, UNKNOWN, Outliers
from tmgbook.layers.warp import lift, lift_all

ORIGIN = np.zeros(2)


@dataclass(frozen=True, eq=False)
class Background:
    """The background image, which is a panorama if the camera moves, and the camera's poses."""

    colours: np.ndarray  # b, (C, height, width)
    seen: np.ndarray  # m, (height, width): whether any frame covers the pixel
    corners: np.ndarray  # j_b, (T, 2): each frame's top left pixel, in panorama coordinates
    frame_shape: Shape
    sigma: float  # σ_b

    @property
    def poses(self) -> np.ndarray:
        """The panorama's poses (T, 3), as for a layer with its origin at the top left."""
        return np.column_stack([-self.corners, np.zeros(len(self.corners))])

    @cached_property
    def expected(self) -> np.ndarray:
        """T b for each frame, (C, T, H, W), with `UNKNOWN` at unobserved pixels."""
        return self.crop_frames(np.where(self.seen, self.colours, np.float32(UNKNOWN)))

    def crop_frames(self, image: np.ndarray) -> np.ndarray:
        """Apply T: crop each frame's window from `image` (C, height, width), as (C, T, H, W)."""
        frame_count = len(self.corners)
        if not self.corners.any():
            return np.broadcast_to(image[:, None], (len(image), frame_count, *self.frame_shape))
        times = np.zeros(frame_count, int)
        return lift_all(image[:, None], ORIGIN, -self.poses, self.frame_shape, times)

    def accumulate_frames(self, maps: np.ndarray) -> np.ndarray:
        """Apply Σ T' of (4): warp `maps` (F, T, H, W) onto the panorama, and sum over frames."""
        if not self.corners.any():
            return maps.sum(axis=1)
        sums = np.zeros((len(maps), *self.seen.shape), np.float32)
        for time, pose in enumerate(self.poses):
            box, patch = lift(maps[:, time], ORIGIN, pose, self.seen.shape)
            sums[:, *box] += patch
        return sums


def update_background(
    frames: np.ndarray, old: Background, alpha: float, min_sigma: float, outliers: Outliers
) -> Background:
    """Run one EM step from `old` on `frames` (C, T, H, W), each at its most probable pose.

    `alpha` and `outliers` are α and U of (3), and `min_sigma` is a lower bound on σ_b.
    """
    squared_error = densities.compute_squared_error(frames, old.crop_frames(old.colours))
    u = densities.compute_outlier_density(frames, outliers)
    p_b = densities.convert_error_to_density(squared_error, old.sigma, alpha, len(frames), u)
    r = densities.inlier_share(p_b, alpha, u)  # (5)
    variance = np.vdot(r, squared_error) / (len(frames) * r.sum() + EPSILON)
    colour_sums = old.accumulate_frames(r * frames) + EPSILON * old.colours
    colours = colour_sums / (old.accumulate_frames(r[None]) + EPSILON)  # (4)
    return replace(old, colours=colours, sigma=max(float(variance) ** 0.5, min_sigma))
