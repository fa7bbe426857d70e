"""GLOMO(rotation=True) on generated puppets, whose parts and joints are known."""

import numpy as np
import pytest
from scenes import get_puppet_parents, make_puppet

from tmgbook import GLOMO, datasets, find_joints, metrics


def assert_joints(model, true_paths, max_distance):
    """Assert that each of `true_paths` has its own joint within `max_distance` in every frame."""
    paths = np.array([joint.path for joint in find_joints(model)])
    distances = np.linalg.norm(paths[:, None] - true_paths, axis=3).max(axis=2)
    assert len(paths) == len(true_paths) and distances.min(axis=0).max() < max_distance


@pytest.mark.parametrize(
    ("levels", "legs", "seed"), [(1, True, 92), (2, False, 93), (2, False, 94)]
)
def test_a_puppet_has_its_parts_hierarchy_and_joints(levels, legs, seed):
    scene = make_puppet(levels, legs, count=40, random_state=seed)
    model = GLOMO(rotation=True).fit(scene.frames)
    matches, overlaps = metrics.match_layers(scene.labels, model.labels_)
    assert len(model.layers_) == len(matches) and overlaps.min() > 0.85
    expected = [None if k is None else matches[k] for k in get_puppet_parents(levels, legs)]
    assert [model.layers_[index].parent for index in matches] == expected
    assert_joints(model, scene.joints, 2)


def test_the_arms_of_a_still_person_hang_on_the_background():
    scene = make_puppet(still=True, count=40, random_state=95)
    model = GLOMO(rotation=True).fit(scene.frames)
    assert metrics.match_layers(scene.labels, model.labels_)[1][:2].min() > 0.9
    assert [joint.layers for joint in find_joints(model)] == [(0, None), (1, None)]
    assert_joints(model, scene.joints, 2)


def test_shuffled_frames_give_the_same_parts():
    scene = datasets.make_body(count=40, random_state=96)
    order = np.random.default_rng(0).permutation(40)
    model = GLOMO(rotation=True, search="exhaustive").fit(scene.frames[order])
    assert metrics.match_layers(scene.labels[order], model.labels_)[1].min() > 0.88
    assert_joints(model, scene.joints[:, order], 2)


def test_fewer_parts_than_there_are_still_cover_the_object():
    scene = datasets.make_body(count=30, random_state=97)
    model = GLOMO(2, rotation=True).fit(scene.frames)
    assert len(model.layers_) == 2 and len(find_joints(model)) == 1
    assert metrics.match_layers(np.sign(scene.labels), np.sign(model.labels_))[1][0] > 0.88
