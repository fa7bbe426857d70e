"""Which layers are parts of one object, and where they join: a question left open in section 6."""

import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tmgbook.layers.model import Layer
from tmgbook.layers.warp import to_frame

if TYPE_CHECKING:
    from tmgbook.glomo import GLOMO

MIN_SHARED_FRAMES = 8  # that show both layers
MIN_ROTATION = 2.0  # degrees, as a standard deviation; without rotation, any point would do
MIN_ANCHORED_ROTATION = 10.0  # the same, against the background
MAX_SURROGATES = 200


@dataclass(frozen=True)
class Joint:
    """The best candidate for a joint between two layers, and the evidence for it."""

    layers: tuple[int, int | None]  # indices into `layers_`, a part first. None is the background
    points: np.ndarray  # (2, 2): its (row, column) in each layer's mask
    path: np.ndarray  # (count, 2): its (row, column) in each frame
    slip: float  # the root mean square distance between the two points, in pixels
    information: float  # the mutual information of the two layers' poses, in nats
    p_value: float  # of that information, by a test against time-shifted surrogates
    joined: bool  # whether the layers turn about this point, and both reach it
    degrees: np.ndarray  # (count,): the first layer's angle, less the second's
    visible: np.ndarray  # (count,): whether both layers are


def find_joints(video: GLOMO) -> list[Joint]:
    """The joints of `video`, a fitted GLOMO: one for each pair of layers that are joined.

    The default model with `rotation=True` also gives one for each limb that hangs on the
    background, as the arm of a person who stands still does.
    """
    joints = compare_layers(video)
    if video.refine and video.rotation:
        cameras = video.camera_matrices_
        degrees = np.degrees(np.arctan2(cameras[:, 1, 0], cameras[:, 0, 0]))
        poses, mask = np.column_stack([video.camera_poses_, degrees]), video.background_seen_
        for index, layer in enumerate(video.layers_):
            if layer.parent is None and layer.visible.sum() >= MIN_SHARED_FRAMES:
                background = replace(
                    layer, masks=mask[None], origin=np.zeros(2), poses=poses, views=0 * layer.views
                )
                joints.append(_fit_joint((index, None), layer, background, MIN_ANCHORED_ROTATION))
    return [joint for joint in joints if joint.joined]


def compare_layers(video: GLOMO) -> list[Joint]:
    """A `Joint` for every pair of `video`'s layers that are visible together, joined or not."""
    check_is_fitted(video)
    joints, layers = [], video.layers_
    for pair in itertools.combinations(range(len(layers)), 2):
        child, parent = pair[::-1] if layers[pair[1]].parent == pair[0] else pair
        is_hinged = layers[child].parent == parent
        shared_count = (layers[child].visible & layers[parent].visible).sum()
        if shared_count >= (2 if is_hinged else MIN_SHARED_FRAMES):
            joint = _fit_joint((child, parent), layers[child], layers[parent], MIN_ROTATION)
            has_hierarchy = video.refine and video.rotation
            joints.append(replace(joint, joined=is_hinged) if has_hierarchy else joint)
    return joints


def mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information in nats of `first` and `second`, poses (T, 3), if jointly Gaussian."""
    both = np.hstack([first, second])
    # No pose is known to better than about a quarter of a pixel or degree.
    covariance = np.cov(both.T) + 0.25**2 * np.eye(both.shape[1])
    size = first.shape[1]
    blocks = covariance[:size, :size], covariance[size:, size:], covariance
    a, b, joint = (np.linalg.slogdet(block)[1] for block in blocks)
    return float(a + b - joint) / 2


def make_surrogates(poses: np.ndarray) -> list[np.ndarray]:
    """Surrogate series for a test of independence: `poses`, mirrored and shifted in time.

    The first is the motion itself. Shuffling the frames would make it jerky, and then any two
    smooth motions would seem related.
    """
    loop = np.vstack([poses, poses[::-1], poses])
    starts = range(0, 2 * len(poses), -(-2 * len(poses) // MAX_SURROGATES))
    return [loop[start : start + len(poses)] for start in starts]


def fixed_point(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The point of each layer that the poses `first` and `second`, (T, 3), keep closest.

    Returns the points (2, 2), each measured from its layer's origin, and their distance (T,) in
    each frame. It uses iteratively reweighted least squares.
    """
    rotations = [
        to_frame(np.eye(2)[:, None], poses * (0, 0, 1)).transpose(1, 2, 0)
        for poses in (first, second)
    ]
    design, target = np.concatenate([rotations[0], -rotations[1]], axis=2), (second - first)[:, :2]
    weights = np.ones(len(first))
    for _ in range(5):  # reweighted, so that a few badly tracked frames don't drag it
        solution = np.linalg.lstsq(
            (design * weights[:, None, None]).reshape(-1, 4), (target * weights[:, None]).ravel()
        )[0]
        gaps = np.linalg.norm(design @ solution - target, axis=1)
        weights = (1 + (gaps / (2 * np.median(gaps) + 1e-6)) ** 2) ** -0.5
    return solution.reshape(2, 2), gaps


def _fit_joint(
    indices: tuple[int, int | None], first: Layer, second: Layer, min_rotation: float
) -> Joint:
    pair, both = (first, second), first.visible & second.visible
    a, b = first.poses[both], second.poses[both]
    null_values = np.array([mutual_information(a, other) for other in make_surrogates(b)])
    information, p_value = float(null_values[0]), float(np.mean(null_values >= null_values[0]))

    offsets, gaps = fixed_point(a, b)
    points = offsets + [first.origin, second.origin]
    slip, size = float(np.sqrt(np.mean(gaps**2))), min(layer.mask.sum() for layer in pair) ** 0.5
    reach = max(
        np.linalg.norm(np.argwhere(layer.mask > 0.5) - point, axis=1).min(initial=np.inf)
        for layer, point in zip(pair, points, strict=True)
    )
    relative = np.exp(1j * np.radians(a[:, 2] - b[:, 2]))
    rotates = np.degrees(relative.std()) > min_rotation
    joined = bool(rotates and slip < 0.5 + 0.1 * size and reach < 1 + 0.4 * size)
    path = np.mean([layer.locate(point) for layer, point in zip(pair, points, strict=True)], axis=0)
    degrees = first.poses[:, 2] - second.poses[:, 2]
    return Joint(indices, points, path, slip, information, p_value, joined, degrees, both)
