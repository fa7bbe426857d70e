"""The steps of the part stage, on silhouettes with known joints and angles."""

import numpy as np
import pytest

from tmgbook.scene.config import CONFIG
from tmgbook.scene.parts.limbs import search_limb
from tmgbook.scene.parts.skeleton import fit_skeleton

SHAPE = 72, 80
JOINT, LENGTH = 30 + 41j, 24  # points are row + i column
LENGTHS = np.array([12.0, 18, 27, 40])
# The limb swings through angle 0, where the search's angle index wraps.
ANGLES = np.radians(25 + 60 * np.sin(np.linspace(0, 2 * np.pi, 24)))


def render_capsule(joint, angles, length, radius=3):
    """A boolean (T, *SHAPE): a capsule whose tip is `length` from `joint`, at each of `angles`."""
    rows, columns = np.indices(SHAPE)
    offsets = (rows + 1j * columns - joint) * np.exp(-1j * angles)[:, None, None]
    return np.abs(offsets - offsets.real.clip(0, length - radius)) <= radius


def search_silhouettes(silhouettes, ordered):
    """Search for a limb from a grid of joints with a spacing of 4, which does not contain JOINT."""
    evidence = np.where(silhouettes, 1, -CONFIG.limb_miss_cost).astype(np.float32)
    grid = np.arange(20, 44, 4)[:, None] + 1j * np.arange(28, 56, 4)
    joints = np.tile(grid.reshape(-1, 1), len(evidence))
    return search_limb(evidence, joints, LENGTHS, 4, ordered)


def measure_angle_errors(actual, expected):
    """The absolute differences in degrees, modulo 360, of angles in radians."""
    return np.abs(np.angle(np.exp(1j * (actual - expected)), deg=True))


@pytest.mark.parametrize("ordered", [True, False])
def test_limb_search_recovers_the_joint_the_length_and_the_angles(ordered):
    angles = ANGLES if ordered else np.random.default_rng(0).permutation(ANGLES)
    limb = search_silhouettes(render_capsule(JOINT, angles, LENGTH), ordered)
    assert np.abs(limb.joints - JOINT).max() < 2.5
    assert limb.length == pytest.approx(LENGTH, abs=4)
    assert limb.radius == pytest.approx(3, abs=1.5)
    # An offset of the joint changes the angle, so this is the tip's direction from the true joint.
    directions = np.angle(limb.locate(limb.length) - JOINT)
    assert measure_angle_errors(directions, angles).max() < 7


def test_markov_chain_rejects_a_distractor_in_one_frame():
    silhouettes = render_capsule(JOINT, ANGLES, LENGTH)
    silhouettes[12] = render_capsule(JOINT, ANGLES + np.pi, LENGTH)[12]
    errors = {
        ordered: measure_angle_errors(search_silhouettes(silhouettes, ordered).angles, ANGLES)[12]
        for ordered in (True, False)
    }
    assert errors[True] < 15 and errors[False] > 150


@pytest.mark.parametrize("limb_count", [0, 1, 2])
def test_skeleton_has_one_limb_for_each_swinging_arm(limb_count):
    arms = [(26 + 47j, np.pi / 3 + ANGLES), (26 + 32j, -np.pi / 3 - ANGLES[::-1])][:limb_count]
    regions = np.zeros((len(ANGLES), *SHAPE), bool)
    regions[:, 20:56, 30:50] = True
    for joint, angles in arms:
        regions |= render_capsule(joint, angles, LENGTH)
    motions = np.tile(np.eye(3), (len(regions), 1, 1))
    hidden = np.zeros_like(regions)
    skeleton = fit_skeleton(regions, hidden, motions, True, True, np.inf)
    assert [limb.parent for limb in skeleton.limbs] == [None] * limb_count
    joints = [
        (skeleton.matrices[0] @ (limb.joints[0].real, limb.joints[0].imag, 1)) @ (1, 1j, 0)
        for limb in skeleton.limbs
    ]
    for joint, _ in arms:
        assert np.abs(np.subtract(joints, joint)).min() < 3
