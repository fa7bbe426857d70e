"""Every frame that shows something is fitted, and a cut starts a new scene."""

import numpy as np
import pytest
from scene.synthetic import make_texture
from scipy import ndimage

from tmgbook import GLOMO, datasets, metrics
from tmgbook.scene.video.shots import find_shots

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
STILL = datasets.make_crossing(scale=0.6, count=36, random_state=80)
PAN = datasets.make_crossing(scale=0.6, count=36, pan=1, random_state=81)
OTHER = datasets.make_crossing(1, scale=0.6, count=24, random_state=87)
TIMES = np.arange(36)


def assert_one_shot(frames, labels, iou):
    model = GLOMO().fit(frames)
    overlaps = metrics.match_layers(labels, model.labels_)[1]
    assert len(model.shots_) == 1 and not len(model.set_aside_)
    assert len(model.layers_) == len(overlaps) and overlaps.min() >= iou
    return model


def draw_discs(centres, floor, level):
    """Frames and labels of one disc of brightness `level`, at `centres`, on a plain `floor`."""
    offsets = np.indices((60, 120)) - np.array(centres)[:, :, None, None]
    labels = np.uint8(np.hypot(offsets[:, 0], offsets[:, 1]) < 7)
    noise = np.random.default_rng(0).normal(0, 0.005, labels.shape)
    return (np.where(labels, level, floor) + noise).clip(0, 1), labels


@pytest.mark.parametrize(
    "gains",
    [
        np.where(TIMES < 12, 1, 0.3),
        np.where((TIMES > 15) & (TIMES < 21), 1, 0.25),
        np.linspace(0.2, 2, 36).clip(max=1),
    ],
    ids=["lights off", "flash", "fade in"],
)
def test_a_large_change_of_light_is_a_gain(gains):
    model = assert_one_shot(STILL.frames * gains[:, None, None], STILL.labels, 0.97)
    np.testing.assert_allclose(model.exposures_, gains / np.median(gains), rtol=0.05)


@pytest.mark.parametrize(("floor", "level"), [(0.8, 0.1), (0, 0.9)])
def test_an_empty_floor_is_the_same_shot(floor, level):
    frames, labels = draw_discs([(30, 10 + 6 * time) for time in range(50)], floor, level)
    assert_one_shot(frames, labels, 0.9)


def test_an_animal_in_a_time_lapse_is_one_layer():
    centres = np.random.default_rng(1).uniform((10, 10), (50, 110), (40, 2))
    assert_one_shot(*draw_discs(centres, 0.8, 0.1), 0.9)


def test_frames_out_of_focus_keep_their_objects():
    frames = STILL.frames.copy()
    frames[14:22] = ndimage.gaussian_filter(frames[14:22], (0, 2, 2))
    model = assert_one_shot(frames, STILL.labels, 0.85)
    assert metrics.match_layers(STILL.labels[14:22], model.labels_[14:22])[1].min() > 0.7


def test_a_switch_to_infrared_keeps_the_identities():
    scene = datasets.make_crossing(scale=0.6, count=36, colour=True, random_state=88)
    frames = scene.frames.copy()
    frames[16:] = (frames[16:] @ np.float32([0.3, 0.59, 0.11]))[..., None]
    assert_one_shot(frames, scene.labels, 0.9)


def test_dense_traffic_makes_no_cut():
    thumbnails, rng = np.tile(make_texture((50, 90)), (40, 1, 1)), np.random.default_rng(0)
    for time, car in np.ndindex(40, 5):
        top, left = rng.integers((35, 65))
        thumbnails[time, top : top + 15, left : left + 25] = make_texture((15, 25), car + 1)
    assert [len(shot.times) for shot in find_shots(thumbnails, ordered=True)] == [40]


@pytest.mark.parametrize(
    "inserted",
    [0 * OTHER.frames[:10], 0.4 + 0.02 * OTHER.frames[:10], 1 + 0 * OTHER.frames[:10]],
    ids=["black", "covered", "white"],
)
@pytest.mark.parametrize("start", [0, 15])
def test_frames_that_show_nothing_are_set_aside_and_named(inserted, start):
    frames = np.insert(PAN.frames, start, inserted, axis=0)
    labels = np.insert(PAN.labels, start, np.zeros(inserted.shape), axis=0)
    with pytest.warns(UserWarning, match=f"frames {start}-{start + 9}"):
        model = GLOMO().fit(frames)
    assert len(model.layers_) == 2 and metrics.match_layers(labels, model.labels_)[1].min() > 0.97
    assert model.set_aside_.tolist() == list(range(start, start + 10))
    assert not any(layer.visible[model.set_aside_].any() for layer in model.layers_)
    cameras = np.delete(model.camera_poses_, model.set_aside_, axis=0)
    assert (cameras + PAN.camera_poses).std(axis=0).max() < 0.1


@pytest.mark.parametrize("start", [0, 15, 36], ids=["before", "cutaway", "after"])
def test_each_shot_has_its_own_background_and_layers(start):
    frames = np.insert(PAN.frames, start, OTHER.frames, axis=0)
    labels = np.insert(PAN.labels, start, 3 * OTHER.labels, axis=0)
    model = GLOMO().fit(frames)
    assert len(model.layers_) == 3 and metrics.match_layers(labels, model.labels_)[1].min() > 0.95
    is_other = model.shot_indices_ == model.shot_indices_[start]
    assert np.flatnonzero(is_other).tolist() == list(range(start, start + 24))
    assert len(model.shots_) == 2 and model.background_.shape[1] > frames.shape[2] + 20
    assert np.abs(model.reconstruct() - frames).mean(axis=(1, 2)).max() < 0.03


def test_a_single_frame_from_elsewhere_is_its_own_background():
    frames = np.insert(STILL.frames, 20, OTHER.frames[0], axis=0)
    model = GLOMO().fit(frames)
    assert len(model.layers_) == 2 and not model.labels_[20].any()
    np.testing.assert_allclose(model.reconstruct(times=20)[0], frames[20], atol=0.01)
