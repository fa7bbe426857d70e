"""Join the backgrounds of a shot's windows into one panorama."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from tmgbook.imaging.alignment import POSE_LIMITS
from tmgbook.imaging.filters import premultiply_alpha, unpremultiply_alpha
from tmgbook.imaging.warp import accumulate_warped
from tmgbook.layers.result import Shot
from tmgbook.scene.export import fill_nearest
from tmgbook.scene.video.stitching import Window

MAX_PANORAMA_PIXELS = 4_000_000


def join_panoramas(
    windows: list[Window], levels: list[float]
) -> Iterator[tuple[Shot, np.ndarray, np.ndarray]]:
    """Yield a panorama, the indices of its frames, and the matrices from it to each of them.

    There is more than one only if the camera travels or zooms too far for one. `levels` is the
    brightness of each window's background.
    """
    start, matrices = 0, [np.eye(3)]  # from each window's background to that of window `start`
    for index in range(1, len(windows)):
        earlier, later = windows[index - 1 : index + 1]
        handover = np.searchsorted(earlier.times, later.times[later.core.start])
        step = np.linalg.solve(
            earlier.result.cameras[handover], later.result.cameras[later.core.start]
        )
        matrices.append(matrices[-1] @ step)
        area = np.ptp(_map_corners(windows[start : index + 1], matrices), axis=1).prod()
        if (
            area > MAX_PANORAMA_PIXELS
            or abs(np.linalg.slogdet(matrices[-1])[1]) > 2 * POSE_LIMITS[3]
        ):
            yield _blend_backgrounds(windows[start:index], matrices[:-1], levels[start:index])
            start, matrices = index, [np.eye(3)]
    yield _blend_backgrounds(windows[start:], matrices, levels[start:])


def _map_corners(windows: list[Window], matrices: list[np.ndarray]) -> np.ndarray:
    """(2, n): the corners of the `windows`' backgrounds, under `matrices`."""
    corners = []
    for window, matrix in zip(windows, matrices, strict=True):
        bottom, right = np.subtract(window.result.shots[0].seen.shape, 1)
        corners.append(matrix[:2] @ [[0, 0, bottom, bottom], [0, right, 0, right], [1, 1, 1, 1]])
    return np.hstack(corners)


def _blend_backgrounds(
    windows: list[Window], matrices: list[np.ndarray], levels: list[float]
) -> tuple[Shot, np.ndarray, np.ndarray]:
    corners, shots = _map_corners(windows, matrices), [x.result.shots[0] for x in windows]
    shift = np.eye(3)
    shift[:2, 2] = -np.floor(corners.min(axis=1))
    shape = np.ceil(corners.max(axis=1) + shift[:2, 2]).astype(int) + 1
    sums = np.zeros((*shape, shots[0].background.shape[2] + 1), np.float32)
    times, cameras = [], []
    for window, shot, matrix, level in zip(windows, shots, matrices, levels, strict=True):
        image = premultiply_alpha(shot.background / level, np.float32(shot.seen))
        accumulate_warped(sums, image, shift @ matrix)
        times.append(window.times[window.core])
        cameras.append(window.result.cameras[window.core] @ np.linalg.inv(shift @ matrix))
    background, total = unpremultiply_alpha(sums)
    seen = total > 0.5
    screen = reduce(np.maximum, (shot.screen for shot in shots))  # NaN unless it is in every window
    return Shot(fill_nearest(background, seen), seen, screen), np.hstack(times), np.vstack(cameras)
