"""A clip that spans several windows gives the results of a short one."""

from dataclasses import replace
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from joblib import parallel_config
from scene.synthetic import make_texture
from scenes import make_puppet

from tmgbook import GLOMO, datasets, find_joints, metrics
from tmgbook.layers.model import Layer
from tmgbook.layers.result import FitResult, Shot
from tmgbook.scene.config import CONFIG
from tmgbook.scene.video import mosaic
from tmgbook.scene.video.merging import merge_windows
from tmgbook.scene.video.stitching import Window, stitch_windows
from tmgbook.scene.video.windows import split_windows

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture
def short_windows():
    with patch.dict(vars(CONFIG), window_frames=30):
        yield


def make_sliding_patch(lefts):
    """Frames and labels of a textured square at the columns `lefts`, which may be out of view."""
    frames = np.tile(make_texture((40, 140)) - 0.25, (len(lefts), 1, 1))
    labels = np.zeros(frames.shape, np.uint8)
    for time, left in enumerate(np.round(lefts).astype(int).clip(-20, 100) + 20):
        region = time, slice(10, 30), slice(left, left + 20)
        frames[region], labels[region] = 2 * make_texture((20, 20), 1) - 0.3, 1
    frames += np.random.default_rng(0).normal(0, 0.005, frames.shape)
    return frames[..., 20:-20], labels[..., 20:-20]


def assert_layers(frames, labels, iou, **settings):
    model = GLOMO(**settings).fit(frames)
    overlaps = metrics.match_layers(labels, model.labels_)[1]
    assert len(model.layers_) == len(overlaps) and overlaps.min() >= iou
    return model


@pytest.mark.parametrize("max_length", [24, 56, 140])
def test_windows_cover_every_frame_and_overlap_only_their_neighbours(max_length):
    for count in [*range(1, 400), 7501]:
        spans = split_windows(count, max_length)
        assert spans[0].start == 0 and spans[-1].stop == count
        assert all(span.stop - span.start <= max_length for span in spans)
        assert all(later.start < earlier.stop for earlier, later in pairwise(spans))
        assert all(a.stop <= b.start for a, b in zip(spans, spans[2:], strict=False))


def test_one_template_serves_all_the_windows_of_a_long_clip():
    lefts = 40 + 35 * np.sin(np.arange(400) / 12)
    frames, labels = make_sliding_patch(lefts)
    model = assert_layers(frames, labels, 0.97)
    assert np.ptp(model.layers_[0].poses[:, 1] - np.round(lefts)) < 0.5
    assert np.abs(model.reconstruct() - frames).mean(axis=(1, 2)).max() < 0.02


@pytest.mark.usefixtures("short_windows")
class TestShortWindows:
    @pytest.mark.parametrize(
        "knots",
        [([0, 15, 100, 115], [0, 40, 40, 80]), ([0, 15], [0, 40]), ([100, 115], [40, 80])],
        ids=["pauses", "parks", "is parked"],
    )
    def test_an_object_at_rest_for_several_windows_stays_a_layer(self, knots):
        frames, labels = make_sliding_patch(np.interp(np.arange(115), *knots))
        model = assert_layers(frames, labels, 0.93)
        assert np.abs(model.background_ - make_texture((40, 140))[:, 20:-20] + 0.25).mean() < 0.01

    def test_an_object_that_is_out_of_view_in_an_overlap_keeps_its_layer(self):
        lefts = np.interp(np.arange(56), [0, 20, 36, 56], [20, 100, 100, 20])
        assert_layers(*make_sliding_patch(lefts), 0.9)

    def test_a_pan_has_one_panorama(self):
        scene = datasets.make_crossing(1, scale=0.6, count=80, pan=1, random_state=81)
        model = assert_layers(scene.frames, scene.labels, 0.93)
        assert (model.camera_poses_ + scene.camera_poses).std(axis=0).max() < 0.2
        assert len(model.shots_) == 1 and np.abs(model.reconstruct() - scene.frames).mean() < 0.03

    def test_a_pan_that_outgrows_a_panorama_starts_another(self, monkeypatch):
        scene = datasets.make_crossing(1, scale=0.6, count=56, pan=1, random_state=81)
        monkeypatch.setattr(mosaic, "MAX_PANORAMA_PIXELS", scene.frames[0].size)
        model = assert_layers(scene.frames, scene.labels, 0.93)
        assert len(model.shots_) == 2 and np.abs(model.reconstruct() - scene.frames).mean() < 0.03

    def test_parts_keep_their_joints(self):
        scene = make_puppet(1, count=56, random_state=3)
        model = assert_layers(scene.frames, scene.labels, 0.85, rotation=True)
        joints = find_joints(model)
        assert len(joints) == 2 and max(joint.slip for joint in joints) < 1.5

    def test_processes_give_the_results_of_one(self):
        frames, _ = make_sliding_patch(np.linspace(0, 80, 56))
        with parallel_config(backend="sequential"):
            expected = GLOMO().fit(frames)
        np.testing.assert_array_equal(GLOMO().fit(frames).labels_, expected.labels_)

    def test_frames_are_read_a_few_at_a_time(self):
        frames, labels = make_sliding_patch(np.linspace(0, 80, 56))

        class LazyFrames:
            shape, dtype = frames.shape, frames.dtype

            def __len__(self):
                return len(frames)

            def __getitem__(self, selection):
                assert len(frames[selection]) <= CONFIG.window_frames
                return frames[selection]

        assert_layers(LazyFrames(), labels, 0.95)


def test_more_than_255_objects_each_get_a_layer():
    def make_window(start):
        """Two frames, in which 100 objects of one pixel each are in the window's own row."""
        labels, image = np.zeros((2, 3, 100), np.uint8), np.zeros((3, 100, 1), np.float32)
        labels[:, start // 2] = 1 + np.arange(100)
        layer = Layer.start(np.ones((1, 1)), np.ones((1, 1, 1)), 0.1, (0, 0), 2, 0)
        layers = [replace(layer, stretches=np.zeros((2, 2, 2)))] * 100
        shots, cameras = [Shot(image, image[..., 0] == 0, image)], np.array([np.eye(3)] * 2)
        fields = shots, np.zeros(2), 0.1, cameras, layers, labels, np.ones(2)
        result = FitResult(*fields, layer_gains=[1] * 100, bounds=[0])
        return stitch_windows([Window(start + np.arange(2), result)], None)

    merged = merge_windows([make_window(start) for start in (0, 2, 4)], 6, None)
    assert len(merged.layers) == 300
    np.testing.assert_array_equal(merged.labels.max(axis=0).ravel(), 1 + np.arange(300))
