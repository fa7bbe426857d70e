"""Check that a clip has the frames that a model was fitted to, by comparing thumbnails.

Correlations ignore units and tolerate resizing, compression and conversion to grey.
"""

import numpy as np

from tmgbook.glomo import GLOMO
from tmgbook.imaging.warp import resize_image
from tmgbook.media.clip import Clip

NOISE_LEVEL = 0.005  # of a thumbnail's pixel, as a fraction of the largest
MOTION_VARIANCE = 1e-3  # of what remains of that noise above its threshold, in the same unit
MIN_DISTANCE, MAX_DISTANCE = 0.01, 0.4  # frames are accepted below one, and refused above the other
MAX_OFFSET_GAIN = 1.5  # by which an offset of one frame may reduce the distance


def check_same_frames(model: GLOMO, clip: Clip) -> None:
    """Raise ValueError unless the scenery and the motion of `clip` are those of `model`."""
    shape = model.thumbnails_.shape[1:]
    thumbnails = [
        resize_image(np.atleast_3d(np.float32(x)), shape).mean(axis=2) for x in clip.frames
    ]
    (scenery, motion), (fitted_scenery, fitted_motion) = map(
        _separate_motion, (np.array(thumbnails), model.thumbnails_)
    )
    distance, *offset_distances = (
        _compute_distance(motion[first], fitted_motion[second], MOTION_VARIANCE)
        for first, second in [np.s_[:, :], np.s_[1:, :-1], np.s_[:-1, 1:]]
    )
    is_similar = max(distance, _compute_distance(scenery, fitted_scenery, 1)) < MAX_DISTANCE
    if not is_similar or distance > max(MIN_DISTANCE, MAX_OFFSET_GAIN * min(offset_distances)):
        raise ValueError(
            f"The model was not fitted to these frames of {clip.source.name}. Pass the data and "
            "the options that load_frames was given, or fit the model again."
        )


def _separate_motion(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The temporal median and the deviations from it, centred, in units of `NOISE_LEVEL`."""
    thumbnails = thumbnails / (NOISE_LEVEL * (np.abs(thumbnails).max() or 1))
    scenery = np.median(thumbnails, axis=0)
    motion = (np.abs(thumbnails - scenery) - 1).clip(0)
    return scenery - scenery.mean(), motion - motion.mean(axis=0)


def _compute_distance(first: np.ndarray, second: np.ndarray, noise_variance: float) -> float:
    """1 minus the correlation. It is near 0 if both arrays are within `noise_variance`."""
    floor = first.size * noise_variance
    energies = [np.square(x, dtype=float).sum() + floor for x in (first, second)]
    return 1 - (np.multiply(first, second, dtype=float).sum() + floor) / np.sqrt(np.prod(energies))
