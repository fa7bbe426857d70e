"""Search one frame for a track's pose, on a coarse grid and then on finer ones."""

import numpy as np

from tmgbook.imaging.alignment import build_affine_matrices
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.objects.track import Track


def search_pose(
    track: Track,
    frames: FrameSequence,
    time: int,
    foreground: np.ndarray,
    rival_density: np.ndarray,
    options: Options,
    point_count: int = 32,
) -> np.ndarray:
    """The pose (6,) that maximises the mean gain of the template's pixels, plus a motion prior.

    As in (12), a pixel gains log(1 + p / `rival_density`) where it lands on `foreground`, which is
    q. So a pixel that another object explains counts neither for a pose nor against it. The coarse
    grid is scored on `point_count` pixels, and the finer ones on two and four times as many.
    """
    template, predicted, (height, width) = track.template, track.pose, frames.shape
    # Multiples of the golden ratio spread any first few samples evenly over the mask.
    cumulative = np.cumsum(np.square(template.mask))
    indices = np.searchsorted(
        cumulative, np.arange(4 * point_count) * (5**0.5 - 1) / 2 % 1 * cumulative[-1]
    )
    points = np.array([*np.divmod(indices, template.mask.shape[1]), np.ones(len(indices))])
    expected = template.appearance.reshape(-1, frames.channels)[indices]
    pixels, bin_indices = frames.pixels[time].reshape(-1, frames.channels), frames.bin_indices[time]
    side = template.area**0.5 * np.exp(predicted[3])
    uncertainty = 1 + track.miss_count / 4 + 1 / track.hit_count**2 if options.ordered else 1
    sigma = uncertainty * (1 + CONFIG.motion_sigma * side)

    def score_poses(shifts: np.ndarray, turns: np.ndarray, count: int) -> np.ndarray:
        """The scores (turns, shifts), from the first `count` points."""
        matrices = build_affine_matrices(template.origin, predicted + np.outer(turns, np.eye(6)[2]))
        positions = np.float32(matrices[:, :2] @ points[:, :count] + 0.5)
        rows, columns = (
            np.floor(positions[:, k, None] + np.float32(shifts[:, k, None])) for k in (0, 1)
        )
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        index = ((rows * width + columns) * inside).astype(np.intp)
        residuals = pixels.take(index, axis=0) - expected[:count]
        squared = np.square(residuals) @ np.ones(frames.channels, np.float32)
        density = template.compute_density(squared, bin_indices.take(index))
        gains = np.log(1 + density / rival_density.take(index)) + CONFIG.miss_cost
        gains = foreground.take(index) * gains - CONFIG.miss_cost * frames.valid.take(index)
        surprise = np.square(shifts / sigma).sum(axis=1) + np.square(turns / 8)[:, None]
        prior = -CONFIG.motion_weight * options.ordered * np.log1p(surprise)  # heavy-tailed
        return (gains * inside).mean(axis=2) + prior

    stride, turns = max(24, side) / 16 * uncertainty, np.array(options.angles)
    if options.ordered:
        shifts = stride * _make_grid(options.window)
    else:  # anywhere on the foreground, at any of the angles
        step, turns = round(stride), turns - predicted[2]
        shifts = step * np.argwhere(foreground[::step, ::step] > 0.5) - predicted[:2]
        shifts = np.vstack([shifts, (0, 0)])
    scores = score_poses(shifts, np.zeros(1), point_count)[0]
    leaders = shifts[np.argsort(-scores)[: point_count // (8 if options.ordered else 2)], None]
    shifts = (leaders + stride / 3 * _make_grid(3)).reshape(-1, 2)
    scores = score_poses(shifts, turns, 2 * point_count)
    turn, shift = np.unravel_index(scores.argmax(), scores.shape)
    shifts = shifts[shift] + stride / 6 * _make_grid(3)
    best = score_poses(shifts, turns[turn, None], 4 * point_count).argmax()
    return predicted + np.r_[shifts[best], turns[turn], np.zeros(3)]


def _make_grid(side: int) -> np.ndarray:
    """The integer shifts (side², 2) of a square window."""
    return np.indices((side, side)).reshape(2, -1).T - side // 2
