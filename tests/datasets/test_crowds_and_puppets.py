import numpy as np
import pytest
from scenes import MIN_ISOLATED_FRAMES, get_puppet_parents, make_crowd, make_puppet
from scipy import ndimage


@pytest.fixture(scope="module")
def crowd():
    return make_crowd(4, count=50)


def test_each_person_is_isolated_in_several_frames(crowd):
    for label in range(1, 5):
        mask = crowd.labels == label
        neighbourhood = ndimage.binary_dilation(mask, np.ones((1, 3, 3)))
        touches_another = (neighbourhood & ~mask & (crowd.labels > 0)).any(axis=(1, 2))
        assert (mask.any(axis=(1, 2)) & ~touches_another).sum() >= MIN_ISOLATED_FRAMES


def test_nearer_people_are_lower(crowd):
    assert (np.diff(crowd.poses[..., 0].mean(axis=1)) < 0).all()


def test_the_pole_occludes_people_and_belongs_to_the_background(crowd):
    scene = make_crowd(4, count=50, pole=True)
    pole_mask = np.abs(scene.background - crowd.background).max(axis=2) > 0
    changed = scene.labels != crowd.labels
    assert changed.any() and not scene.labels[changed].any() and not changed[:, ~pole_mask].any()
    assert np.abs(scene.frames - scene.background)[scene.labels == 0].mean() < 0.015


def test_a_crowd_that_cannot_be_isolated_is_rejected():
    with pytest.raises(ValueError, match="n_objects=12"):
        make_crowd(12, count=5)


@pytest.mark.parametrize(("levels", "legs"), [(1, False), (1, True), (2, False), (2, True)])
def test_each_joint_is_fixed_in_its_parent(levels, legs):
    scene, parents = make_puppet(levels, legs, count=8), get_puppet_parents(levels, legs)
    assert np.unique(scene.labels).tolist() == list(range(len(parents) + 1))
    for joint, parent in zip(scene.joints, parents[:-1], strict=True):
        poses = scene.poses[parent]
        offsets = (joint - poses[:, :2]) @ (1, 1j) * np.exp(-1j * np.radians(poses[:, 2]))
        assert offsets.std() < 1e-9


def test_a_still_puppet_moves_only_its_limbs():
    variation = np.ptp(make_puppet(still=True, count=8).poses, axis=1)
    assert not variation[-1].any() and variation[:-1, 2].all()
