"""The steps of the object stage: pose search, tracking, merging, linking and pruning."""

from dataclasses import replace

import numpy as np
import pytest
from scene.synthetic import (
    FRAME_COUNT,
    LARGE,
    OPTIONS,
    SMALL,
    UNORDERED_OPTIONS,
    Patch,
    make_texture,
    render_patches,
)

from tmgbook.scene.objects.fragments import merge_fragments
from tmgbook.scene.objects.identities import track_objects
from tmgbook.scene.objects.linking import link_tracklets
from tmgbook.scene.objects.poses import estimate_trajectory
from tmgbook.scene.objects.pruning import prune_objects
from tmgbook.scene.objects.search import search_pose
from tmgbook.scene.objects.track import create_track

TEXTURE = make_texture((12, 12), seed=3)


@pytest.mark.parametrize(
    "shift, options",
    [((3, -5), OPTIONS), ((-4, 2), OPTIONS), ((9, 28), UNORDERED_OPTIONS)],
    ids=["down_left", "up_right", "unordered"],
)
def test_pose_search_recovers_a_shift(shift, options):
    appearance = make_texture((16, 16), seed=1)
    segmentation, labels = render_patches(
        Patch(appearance, 10, [12, None]), Patch(appearance, 10 + shift[0], [None, 12 + shift[1]])
    )
    frames, track = segmentation.frames, create_track(1, segmentation.frames, 0, labels[0] == 1)
    # The whole frame is foreground, so only the appearance can locate the template.
    ones = np.ones(frames.shape, np.float32)
    step = search_pose(track, frames, 1, ones, ones, options) - track.pose
    np.testing.assert_allclose(step[:2], shift, atol=1)
    assert abs(step[2]) <= 8  # one step of `options.angles`


def test_tracking_keeps_identities_through_a_crossing():
    segmentation, expected = render_patches(SMALL, LARGE)
    labels = track_objects(segmentation.frames, segmentation.foreground, OPTIONS)
    majorities = [np.bincount(labels[expected == label]).argmax() for label in range(3)]
    assert len(set(majorities)) == 3
    for label, majority in enumerate(majorities):
        assert np.mean(labels[expected == label] == majority) > 0.9


def test_trajectory_is_subpixel_accurate_under_partial_occlusion():
    segmentation, labels = render_patches(SMALL, LARGE)
    trajectory = estimate_trajectory(
        segmentation.frames, segmentation.foreground, labels == 2, OPTIONS
    )
    assert np.ptp(trajectory.poses[:, 0]) < 0.5
    assert np.ptp(trajectory.poses[:, 1] - LARGE.lefts) < 0.5


def render_halves():
    """The labels of the upper and the lower part of one moving rectangle."""
    appearance, lefts = make_texture((24, 20), seed=1), range(4, 40, 3)
    return render_patches(Patch(appearance[:10], 8, lefts), Patch(appearance[10:], 18, lefts))[1]


def test_two_halves_of_an_object_are_merged():
    background, upper, lower = merge_fragments(render_halves(), 0)
    assert upper == lower != background == 0


def test_merging_keeps_the_requested_object_count():
    assert merge_fragments(render_halves(), 2).tolist() == [0, 1, 2]


@pytest.mark.parametrize("apart_count", [4, 9])
def test_objects_that_are_apart_in_some_frames_are_not_merged(apart_count):
    lefts = np.arange(FRAME_COUNT) + 4
    gaps = 10 * (np.arange(FRAME_COUNT) < apart_count)
    _, labels = render_patches(Patch(TEXTURE, 10, lefts), Patch(TEXTURE, 10, lefts + 12 + gaps))
    assert merge_fragments(labels, 0).tolist() == [0, 1, 2]


def link_patches(*patches):
    """The label of each of the `patches` after linking, in frames with room for long paths."""
    segmentation, labels = render_patches(*patches, shape=(90, 140))
    getters = segmentation.frames.pixels.__getitem__, labels.__getitem__
    return link_tracklets(*getters, len(labels), len(patches))[1:].tolist()


def make_tracklet(times, top, start, speed, appearance=TEXTURE):
    """A patch at column `start` + `speed` t in the frames `times`, in a clip of 18 frames."""
    return Patch(appearance, top, [start + speed * t if t in times else None for t in range(18)])


def test_a_gap_along_a_straight_path_is_linked():
    before, after = (make_tracklet(times, 20, 6, 6) for times in (range(6), range(12, 18)))
    assert link_patches(before, after) == [1, 1]


def test_a_track_that_ends_in_open_view_is_not_linked_to_a_distant_one():
    before, after = make_tracklet(range(8), 10, 6, 2), make_tracklet(range(10, 18), 70, 80, 2)
    assert link_patches(before, after) == [1, 2]


def test_linking_uses_velocity_when_two_paths_cross_in_a_gap():
    # Each track ends nearest to the start of the wrong continuation, and all look the same.
    tracklets = [
        make_tracklet(times, top, start, speed)
        for times in (range(6), range(12, 18))
        for top, start, speed in ((20, 12, 5), (32, 97, -5))
    ]
    assert link_patches(*tracklets) == [1, 2, 1, 2]


def test_tracks_of_different_colours_are_not_linked():
    before = make_tracklet(range(6), 20, 6, 6, TEXTURE / 4)
    after = make_tracklet(range(12, 18), 20, 6, 6, TEXTURE / 4 + 0.7)
    assert link_patches(before, after) == [1, 2]


def test_concurrent_tracks_are_not_linked():
    first, second = make_tracklet(range(17), 20, 6, 1), make_tracklet(range(1, 18), 33, 6, 1)
    assert link_patches(first, second) == [1, 2]


def test_a_static_ghost_is_pruned():
    ghost = Patch(make_texture((8, 12), seed=3), 31, [50] * FRAME_COUNT)
    segmentation, labels = render_patches(ghost, LARGE)
    np.testing.assert_array_equal(prune_objects(segmentation, labels), labels == 2)
    # The same patch is kept if it moves, so it was not pruned for its size.
    segmentation, labels = render_patches(replace(ghost, lefts=range(4, 52, 4)), LARGE)
    assert prune_objects(segmentation, labels).max() == 2


@pytest.mark.parametrize("period", [3, 4, 5])
def test_an_object_in_periodic_motion_is_not_pruned(period):
    lefts = [10 + 9 * (time % period) for time in range(FRAME_COUNT)]
    segmentation, labels = render_patches(Patch(TEXTURE, 20, lefts))
    np.testing.assert_array_equal(prune_objects(segmentation, labels), labels)
