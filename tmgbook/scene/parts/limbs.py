"""Fit limbs to silhouettes in which the root is at rest.

A limb is a capsule that rotates about a joint. In polar coordinates about the joint, a rotation
is a cyclic shift. So a limb is a one-cluster TMG over all shifts, with a Markov chain on its angle.

Points are complex numbers, row + i column, and an angle of 0 points down. The evidence, (T, h, w),
is what a limb gains by covering a pixel: 1 on unexplained foreground, and negative on background.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from tmgbook.hmm import decode_viterbi
from tmgbook.imaging.warp import remap_image


@dataclass(frozen=True, eq=False)
class Limb:
    joints: np.ndarray  # (T,): the joint in each frame
    angles: np.ndarray  # (T,), in radians
    length: float
    radius: float
    parent: int | None = None  # the index of the limb that it hangs on; None is the root

    def locate(self, distances: np.ndarray | float) -> np.ndarray:
        """The points at `distances` (..., 1) along the limb, in each frame: (..., T)."""
        return self.joints + distances * np.exp(1j * self.angles)


def draw_limbs(limbs: list[Limb], shape: tuple[int, ...], widening: float = 1) -> np.ndarray:
    """A boolean (T, h, w) of `shape`: the `limbs`, with their radii times `widening`."""
    covered = np.zeros(shape, np.uint8)
    for limb in limbs:
        ends = np.array([limb.joints, limb.locate(limb.length - limb.radius)]).T
        points = np.rint(16 * np.dstack([ends.imag, ends.real])).astype(int).tolist()
        thickness = max(1, round(2 * widening * limb.radius - 1))
        for image, (start, stop) in zip(covered, points, strict=True):
            cv2.line(image, start, stop, 1, thickness, shift=4)
    return covered.view(bool)


def score_limbs(limbs: list[Limb], evidence: np.ndarray) -> float:
    """The `evidence` that the `limbs` cover, as a mean over frames."""
    return float(evidence[draw_limbs(limbs, evidence.shape)].sum()) / len(evidence)


def search_limb(
    evidence: np.ndarray, joints: np.ndarray, lengths: np.ndarray, spacing: float, ordered: bool
) -> Limb:
    """The limb that covers most `evidence`, over `joints` (J, T), `lengths` and all angles.

    Two finer searches follow, with the joint moved by a half and a quarter of `spacing`.
    """
    # A blur as wide as the silhouette's limbs makes a ray's sum peak on their axes.
    depths = [cv2.distanceTransform(np.uint8(x > 0), cv2.DIST_L2, 3) for x in evidence[::4]]
    sigma = max(1, float(np.square(depths).sum() / (np.sum(depths) + 1)))
    blurred = [cv2.GaussianBlur(image, (0, 0), sigma) for image in evidence]
    limb = _search_rays(blurred, joints, lengths, 48, ordered)
    neighbours = (np.arange(-1, 2)[:, None] + 1j * np.arange(-1, 2)).reshape(-1, 1)
    for step in spacing / 2, spacing / 4:
        nearby = np.unique((limb.length + np.arange(-4, 5, 2)).clip(lengths[0], lengths[-1]))
        limb = _search_rays(
            blurred, limb.joints + np.unique(step * neighbours)[:, None], nearby, 96, ordered
        )
    candidates = [replace(limb, radius=radius) for radius in sigma * np.geomspace(1, 3, 4)]
    return max(candidates, key=lambda candidate: score_limbs([candidate], evidence))


def bend_limb(limb: Limb, index: int, evidence: np.ndarray, ordered: bool) -> list[Limb]:
    """Two limbs to replace `limb`. The second hangs on the first, which will have `index`."""
    distances = limb.length * np.arange(4, 10) / 10
    evidence = 4 * evidence  # half the length has a quarter of the leverage against the chain
    upper = search_limb(evidence, limb.joints[None], distances[1:3], limb.length / 5, ordered)
    stub = draw_limbs([replace(upper, length=distances[0] + upper.radius)], evidence.shape)
    joints = upper.locate(distances[:, None])
    lower = search_limb(evidence * ~stub, joints, distances - limb.length / 10, 0, ordered)
    length = float(np.abs(lower.joints - upper.joints).mean()) + upper.radius
    return [replace(upper, length=length), replace(lower, parent=index)]


def _search_rays(
    images: list[np.ndarray],
    joints: np.ndarray,
    lengths: np.ndarray,
    angle_count: int,
    ordered: bool,
) -> Limb:
    """Sum `images` along every ray from each joint, and decode the angles of the best limb."""
    angles = np.linspace(0, 2 * np.pi, angle_count, endpoint=False)
    # A ray starts away from the joint, or the cost of overlap would push joints out of the parent.
    distances = np.arange(min(4, lengths[0] - 1), lengths[-1], 2)
    rays = np.complex64(1j * np.exp(-1j * angles)[:, None, None] * distances)  # as x + i y
    is_within = np.float32(distances[:, None] < lengths)
    scores = []
    for image, origins in zip(images, np.complex64(1j * joints.T.conj()), strict=True):
        positions = (rays + origins[:, None]).view(np.float32).reshape(-1, len(distances), 2)
        scores.append((remap_image(image, positions) @ is_within).reshape(angle_count, -1))
    path, totals = _decode_angles(np.array(scores), ordered)
    joint, length = divmod(int(totals.argmax()), len(lengths))
    return Limb(joints[joint], np.unwrap(angles[path]), float(lengths[length]), 1)


def _decode_angles(scores: np.ndarray, ordered: bool) -> tuple[np.ndarray, np.ndarray]:
    """The best candidate's angle indices (T,), and each one's total, from `scores` (T, A, N).

    The σ of a step is learned: a first decoding with a loose chain shows the limb's usual speed.
    """
    if not ordered:
        totals = scores.max(axis=1).sum(axis=0)
        return scores[..., totals.argmax()].argmax(axis=1), totals
    count = scores.shape[1]
    steps = np.arange(-count // 8, count // 8 + 1)
    path, _ = decode_viterbi(scores, (steps / (count / 24)) ** 2 / 2)
    path = np.unwrap(path, period=count)
    speeds = np.abs(path[3:] - path[:-3]) / 3
    sigma = count / 360 + (np.median(speeds) if len(speeds) else count)  # at least a degree
    return decode_viterbi(scores, (steps / sigma) ** 2 / 2)
