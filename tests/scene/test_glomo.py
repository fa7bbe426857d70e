import pickle

import numpy as np
import pytest
from scipy import ndimage
from sklearn.base import clone

from tmgbook import GLOMO, datasets, find_joints, metrics
from tmgbook.layers.joints import compare_layers, make_surrogates, mutual_information

SMALL = datasets.make_crossing(scale=0.5, random_state=70)


@pytest.fixture(scope="module")
def video():
    return GLOMO(random_state=0).fit(SMALL.frames)


def assert_recovery(scene, video, iou, order=slice(None), in_depth=True):
    truth = scene.labels[order]
    matches, overlaps = metrics.match_layers(truth, video.labels_)
    assert len(video.layers_) == len(matches) and overlaps.min() >= iou
    assert not in_depth or matches.tolist() == sorted(matches)
    for number, (poses, match) in enumerate(zip(scene.poses, matches, strict=True), start=1):
        areas = (truth == number).sum(axis=(1, 2))
        pixels, degrees = metrics.pose_errors(poses[order], video.layers_[match].poses, areas)
        assert pixels <= 0.25 and degrees <= 1


@pytest.mark.parametrize(
    "kind",
    [
        *({"story": story} for story in datasets.STORIES),
        {"pan": 1.5},
        {"pan": -0.3, "n_objects": 1},
        {"n_objects": 3},
        {"colour": True, "drift": 0.2},
        {"scale": 1.6, "count": 30},
    ],
    ids=str,
)
def test_crossings_are_recovered(kind):
    scene = datasets.make_crossing(random_state=71, **kind)
    video = GLOMO().fit(scene.frames)
    assert_recovery(scene, video, 0.97)
    assert (video.camera_poses_ + scene.camera_poses).std(axis=0).max() < 0.1
    assert np.sqrt(np.mean((video.reconstruct() - scene.frames) ** 2)) < 0.035


@pytest.mark.parametrize("pan", [0, 1.5])
def test_exhaustive_search_needs_no_order(pan):
    scene, order = (
        datasets.make_crossing(pan=pan, random_state=72),
        np.random.default_rng(0).permutation(44),
    )
    assert_recovery(scene, GLOMO(search="exhaustive").fit(scene.frames[order]), 0.97, order)


@pytest.mark.parametrize("seed", [1006, 1007])
def test_shuffled_frames_are_placed_by_the_background_and_not_by_a_figure(seed):
    scene, order = datasets.make_crossing(pan=1.5, random_state=seed), np.arange(44)
    np.random.default_rng(seed).shuffle(order)
    video = GLOMO(0, search="exhaustive").fit(scene.frames[order])
    assert (video.camera_poses_ + scene.camera_poses[order]).std(axis=0).max() < 0.1


@pytest.mark.parametrize("settings", [{}, {"focus": 3}, {"search": "exhaustive"}], ids=str)
def test_the_papers_algorithm_finds_both_figures(settings):
    labels = GLOMO(2, refine=False, **settings).fit(SMALL.frames).labels_
    assert metrics.match_layers(SMALL.labels, labels)[1].min() > 0.5


def test_a_small_object_that_slowly_overtakes_a_large_one_is_not_taken_for_its_limb():
    rng = np.random.default_rng(0)
    frames = np.tile(0.3 * rng.random((50, 170)), (60, 1, 1))
    large, small = (0.5 + 0.5 * rng.random(shape) for shape in [(30, 30), (18, 18)])
    for time, frame in enumerate(frames):
        frame[5:35, 35 + time : 65 + time] = large
        frame[28:46, 5 + 2 * time : 23 + 2 * time] = small
    assert len(GLOMO().fit(frames + rng.normal(0, 0.01, frames.shape)).layers_) == 2


@pytest.mark.parametrize("seed", [0, 73])
def test_the_background_has_no_ghost(seed):
    scene = datasets.make_crossing(story="stop", random_state=seed)
    video = GLOMO().fit(scene.frames)
    assert (
        np.mean(np.abs(video.background_ - scene.background)[video.background_seen_] > 0.1) < 1e-3
    )


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("name", ["crossing", "crossing_wide"])
def test_real_people_keep_their_identities(name, colour):
    video = GLOMO().fit(datasets.load_clip(name, colour))
    assert len(video.layers_) == 2
    for time, boxes in datasets.load_boxes(name).items():
        for layer, (top, left, bottom, right) in zip(video.layers_, boxes, strict=True):
            row, column = layer.poses[time, :2]
            assert top < row < bottom and left < column < right


@pytest.mark.parametrize("seed", [74, 204])
def test_a_body_has_three_parts_and_two_shoulders(seed):
    scene = datasets.make_body(random_state=seed)
    video = GLOMO(rotation=True, random_state=0).fit(scene.frames)
    assert_recovery(scene, video, 0.9, in_depth=False)
    errors = [
        np.linalg.norm(joint.path - scene.joints, axis=2).max(axis=1)
        for joint in find_joints(video)
    ]
    assert len(errors) == 2 and np.min(errors, axis=0).max() < 2


def test_people_who_cross_are_related_but_not_joined():
    video = GLOMO(rotation=True, random_state=0).fit(SMALL.frames)
    (pair,) = compare_layers(video)
    assert pair.p_value < 0.05 and not find_joints(video)


def test_independent_smooth_motions_seldom_seem_related():
    noise = np.random.default_rng(0).normal(0, 40, (60, 2, 160, 3))
    false_positive_count = 0
    for first, second in ndimage.gaussian_filter1d(noise, 6, axis=2)[:, :, 40:120]:
        null_values = np.array(
            [mutual_information(first, other) for other in make_surrogates(second)]
        )
        false_positive_count += np.mean(null_values >= null_values[0]) < 0.05
    assert false_positive_count <= 6  # 3 are expected


def test_views_keep_a_walkers_legs():
    scene = datasets.make_walker(random_state=75)
    video = GLOMO(n_views=4, random_state=0).fit(scene.frames)
    assert_recovery(scene, video, 0.9)
    assert metrics.purity(scene.phases, video.layers_[0].views) == 1


def test_the_objective_rises_round_by_round(video):
    assert len(video.objective_) > 1 and (np.diff(video.objective_) > 0).all()


def test_fewer_objects_than_there_are_still_leave_the_background_clean(video):
    for count in 0, 1:
        fewer = GLOMO(count).fit(SMALL.frames)
        assert len(fewer.layers_) == count == fewer.labels_.max()
        assert np.abs(fewer.background_ - video.background_).max() < 0.1


def test_every_type_and_scale_gives_the_same_layers(video):
    for frames in (
        np.uint8(255 * SMALL.frames + 0.5),
        255.0 * SMALL.frames,
        (SMALL.frames - 0.4) / 0.2,
    ):
        other = GLOMO().fit(frames)
        assert np.mean(other.labels_ == video.labels_) > 0.998
    assert np.abs(other.background_ * 0.2 + 0.4 - video.background_).mean() < 0.002


def test_fit_does_not_modify_the_frames():
    frames = datasets.make_crossing(scale=0.4, drift=0.3).frames
    before = frames.copy()
    GLOMO().fit(frames)
    np.testing.assert_array_equal(frames, before)


def test_layers_can_be_dropped_moved_and_reordered(video):
    front, back = video.layers_
    np.testing.assert_allclose(video.reconstruct([])[5], video.background_, atol=1e-6)
    inside = np.roll(video.labels_[10] == 1, 6, axis=1)
    moved, expected = (
        video.reconstruct([front.moved(columns=6)])[10],
        np.roll(SMALL.frames[10], 6, 1),
    )
    assert np.median(np.abs(moved - expected)[inside]) < 0.03
    errors = [
        np.abs(video.reconstruct(order) - SMALL.frames).mean()
        for order in ([front, back], [back, front])
    ]
    assert errors[1] > 1.1 * errors[0]


def test_samples_show_the_objects_at_new_positions(video):
    samples = video.sample(20)
    covered = np.mean(np.abs(samples - video.background_) > 0.15)
    assert samples.shape == (20, *SMALL.frames.shape[1:])
    assert covered == pytest.approx(
        np.mean(np.abs(SMALL.frames - video.background_) > 0.15), rel=0.25
    )


def test_clone_and_pickle(video):
    for copy in pickle.loads(pickle.dumps(video)), clone(video).fit(SMALL.frames):
        np.testing.assert_array_equal(copy.reconstruct(), video.reconstruct())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings",
    [{}, {"refine": False}, {"search": "exhaustive"}, {"camera": "moving", "rotation": True}],
    ids=str,
)
@pytest.mark.parametrize("noise", [0, 0.03])
@pytest.mark.parametrize(
    "background", [SMALL.frames[0], np.full((20, 30, 3), 0.5)], ids=["foliage", "blank"]
)
def test_a_clip_where_nothing_moves_has_no_layers(background, noise, settings):
    frames = background + np.random.default_rng(0).normal(0, noise, (12, *background.shape))
    video = GLOMO(**settings).fit(frames)
    assert not video.layers_ and not video.labels_.any()
    assert np.abs(video.reconstruct() - background).mean() < 0.02


def test_asking_for_too_many_objects_warns_and_returns_no_empty_layer():
    with pytest.warns(UserWarning, match="only 2 could be found"):
        assert len(GLOMO(4).fit(SMALL.frames).layers_) == 2


@pytest.mark.parametrize(
    ("frames", "settings", "message"),
    [
        (SMALL.frames[:1], {}, "only one frame"),
        (SMALL.frames[0], {}, "must have shape"),
        (np.ones((30, 40, 3)), {}, "at least 8"),
        ([SMALL.frames[0], SMALL.frames[1, 1:]], {}, "differ in size"),
        (SMALL.frames * np.nan, {}, "NaN"),
        (np.broadcast_to(np.uint8(0), (30, 2160, 3840, 3)), {}, "max_side"),
        (SMALL.frames, {"search": "fast"}, "Choose from tracking"),
        (SMALL.frames, {"window": 4}, "odd"),
        (SMALL.frames, {"focus": 3}, "focus has no effect"),
        (SMALL.frames, {"window": 9, "search": "exhaustive"}, "window has no effect"),
        (SMALL.frames, {"alpha": 1}, "alpha"),
        (SMALL.frames, {"angles": [0, 5]}, "rotation=True"),
        (SMALL.frames, {"n_views": 2, "refine": False}, "one view"),
    ],
)
def test_bad_input_names_the_cause(frames, settings, message):
    with pytest.raises(ValueError, match=message):
        GLOMO(**settings).fit(frames)


@pytest.mark.parametrize(("story", "seed"), [("fast", 2003), ("fast", 2006), ("hide", 2007)])
def test_an_object_that_turns_round_or_lingers_out_of_sight_stays_one_layer(story, seed):
    scene = datasets.make_crossing(story=story, random_state=seed)
    video = GLOMO().fit(scene.frames)
    assert len(video.layers_) == 2
    assert metrics.match_layers(scene.labels, video.labels_)[1].min() > 0.97
