"""Which frames and pixels show the scene, and whether the camera moves.

Frames are (T, H, W, C), with a range of about 1 and black at 0.
"""

import cv2
import numpy as np
lazy from scipy.cluster import hierarchy

from tmgbook.imaging.boxes import Box, find_bounding_box, get_full_box
from tmgbook.imaging.filters import compute_gradients
from tmgbook.imaging.flow import MIN_FLOW_SIDE, compute_optical_flow
from tmgbook.imaging.warp import get_pixel_grid, remap_image, resize_image
from tmgbook.scene.config import CONFIG


def select_frames(
    frames: np.ndarray, thumbnails: np.ndarray, ordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the `frames` to fit, and for every frame the index of its source among them.

    A frame that repeats the one before is not fitted. The rest are sorted unless `ordered`.
    """
    fitted = [0]
    for time in range(1, len(frames)):
        difference = cv2.blur(frames[time] - frames[fitted[-1]], (3, 3))
        if np.abs(difference).max() > 2 * CONFIG.noise_sigma:
            fitted.append(time)
    sources = np.searchsorted(fitted, np.arange(len(frames)), side="right") - 1
    fitted *= 2 if len(fitted) == 1 else 1  # a fit needs two frames
    order = np.arange(len(fitted)) if ordered else sort_by_similarity(thumbnails[fitted])
    return np.array(fitted)[order], np.argsort(order)[sources]


def make_thumbnail(frame: np.ndarray) -> np.ndarray:
    """A small grey copy of one `frame`."""
    scale = min(1, (CONFIG.thumbnail_pixels / frame[..., 0].size) ** 0.5)
    shape = tuple(max(MIN_FLOW_SIDE, round(scale * side)) for side in frame.shape[:2])
    return resize_image(frame, shape).mean(axis=2)


def sort_by_similarity(thumbnails: np.ndarray) -> np.ndarray:
    """An order in which each of the `thumbnails` resembles the next, so flow can link them."""
    rows = np.array([cv2.GaussianBlur(x, (0, 0), 2)[::2, ::2].ravel() for x in thumbnails])
    return hierarchy.leaves_list(hierarchy.linkage(rows, "single", optimal_ordering=True))


def find_content_box(frames: np.ndarray) -> Box:
    """The part of a moving camera's `frames` that lies inside any constant bars."""
    changing = np.ptp(frames, axis=0).max(axis=2) > 4 * CONFIG.noise_sigma
    rows, columns = (changing.mean(axis=axis) > CONFIG.min_moving_fraction for axis in (1, 0))
    box = find_bounding_box(np.outer(rows, columns))
    return box if min(changing[box].shape) >= MIN_FLOW_SIDE else get_full_box(changing.shape)


def find_changing_pixels(frames: np.ndarray) -> np.ndarray:
    """(H, W): 0 at bars, captions and stuck pixels, which are constant while the camera moves."""
    changing = np.ptp(frames, axis=0).max(axis=2) > 4 * CONFIG.noise_sigma
    return cv2.erode(changing.astype(np.float32), np.ones((3, 3), np.uint8))


def crop_black_bars(thumbnails: np.ndarray) -> np.ndarray:
    """The `thumbnails` without the rows and columns at their borders that are always black."""
    box = find_bounding_box(thumbnails.max(axis=0) > 4 * CONFIG.noise_sigma)
    return thumbnails[:, *box] if min(thumbnails[0][box].shape) >= MIN_FLOW_SIDE else thumbnails


def detect_camera_motion(thumbnails: np.ndarray) -> bool:
    """Whether three borders of the `thumbnails` move at once. An object moves fewer."""
    thumbnails = crop_black_bars(thumbnails)
    for gap in np.unique(np.minimum((1, 4, 16), len(thumbnails) - 1)):  # the motion may be slow
        times = np.unique(np.linspace(0, len(thumbnails) - 1 - gap, 9).astype(int))
        fractions = [_measure_border_motion(*thumbnails[[time, time + gap]]) for time in times]
        if np.median(fractions) > CONFIG.min_moving_fraction:
            return True
    return False


def _measure_border_motion(first: np.ndarray, second: np.ndarray) -> float:
    """Over the four borders, the third highest fraction of moving pixels less static ones."""
    grid = get_pixel_grid(first.shape)
    second = second + np.median(first - second)  # remove a change of exposure

    def compute_error(positions: np.ndarray) -> np.ndarray:
        inside = positions.clip(0, np.array(first.shape[::-1], np.float32) - 1)
        squared = (first - remap_image(second, inside)) ** 2
        return cv2.blur(squared, (3, 3)) + (CONFIG.noise_sigma / 2) ** 2

    static_error = compute_error(grid)
    flow_error = compute_error(grid + compute_fast_flow(first, second))
    offset_error = np.minimum(compute_error(grid + 0.5), compute_error(grid - 0.5))
    textured = np.hypot(*compute_gradients(first)) > CONFIG.noise_sigma
    moving, static = textured & (static_error > 2 * flow_error), offset_error > 2 * static_error
    width = min(first.shape) // 6
    borders = np.s_[:width], np.s_[-width:], np.s_[:, :width], np.s_[:, -width:]
    return float(sorted(moving[border].mean() - static[border].mean() for border in borders)[1])


def compute_fast_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The optical flow between two thumbnails, each stretched so that a gain does not matter."""
    first, second = (x - x.min() for x in (first, second))
    first, second = (cv2.convertScaleAbs(x, alpha=255 / max(x.max(), 0.1)) for x in (first, second))
    return compute_optical_flow(first, second, fast=True)
