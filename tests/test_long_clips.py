"""Results of long clips, several shots and many layers. The models are the scenes' ground truth."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tmgbook import GLOMO, load_frames, save_results
from tmgbook.imaging.warp import resize_image
from tmgbook.layers import Layer
from tmgbook.layers.result import Shot
from tmgbook.media import cache, open_source
from tmgbook.media.clip import read_clip

SHAPE, ZOOM, SIDE = (32, 48), 2, 8  # the working size, the input's over it, and the object's side
COLOUR = np.array([0.9, 0.1, 0.1])


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_scene(shots, pan=0, speed=2, numbers=None, exposures=None):
    """(model, frames, backgrounds, is_object) of a square that bounces across a fine texture.

    `shots`, `numbers` and `exposures` give each frame's shot, the square's label, and the gain.
    """
    count, rng = len(shots), np.random.default_rng(0)
    numbers = np.ones(count, int) if numbers is None else numbers
    model, times = GLOMO(), np.arange(count)
    model.shot_indices_, model.exposures_ = (
        shots,
        np.ones(count) if exposures is None else exposures,
    )
    model.set_aside_, model.black_ = np.zeros(0, int), 0.0
    model.camera_matrices_ = np.tile(np.eye(3), (count, 1, 1))
    model.camera_matrices_[:, 1, 2] = -pan * times
    shape = SHAPE[0], SHAPE[1] + pan * count
    noise = rng.normal(size=(shots.max() + 1, ZOOM * shape[0], ZOOM * shape[1], 1))
    textures = (0.4 + 0.15 * ndimage.gaussian_filter(noise, (0, 0.6, 0.6, 0))).repeat(3, axis=3)
    screen, seen = np.full((*SHAPE, 3), np.nan), np.ones(shape, bool)
    model.shots_ = [Shot(resize_image(texture, shape), seen, screen) for texture in textures]
    model.background_ = model.shots_[0].background

    span = SHAPE[1] - SIDE
    lefts = np.abs((speed * times + span // 2) % (2 * span) - span)
    model.labels_ = np.zeros((count, *SHAPE), np.min_scalar_type(numbers.max()))
    for labels, left, number in zip(model.labels_, lefts, numbers, strict=True):
        labels[12 : 12 + SIDE, left : left + SIDE] = number
    colours = np.broadcast_to(COLOUR[:, None, None], (3, SIDE, SIDE))
    layer = Layer.start(np.ones((SIDE, SIDE)), colours, 0.1, (12, 0), count, 0).moved()
    layer.poses[:, 1] += lefts
    model.layers_ = [replace(layer, visible=numbers == k + 1) for k in range(numbers.max())]

    backgrounds = np.array(
        [textures[shots[t], :, ZOOM * pan * t :][:, : ZOOM * SHAPE[1]] for t in times]
    )
    is_object = model.labels_.repeat(ZOOM, 1).repeat(ZOOM, 2) > 0
    gains = model.exposures_[:, None, None, None]
    frames = np.uint8(
        255 * (gains * np.where(is_object[..., None], COLOUR, backgrounds)).clip(0, 1)
    )
    model.thumbnails_ = (
        np.float32([cv2.resize(x, (16, 16), None, 0, 0, cv2.INTER_AREA) for x in frames]).mean(
            axis=3
        )
        / 255
    )
    return model, frames, gains * backgrounds, is_object


def compute_fill_errors(scene):
    """Save `scene`, and return the error of removed.mp4 on each frame's object, in levels."""
    model, frames, backgrounds, is_object = scene
    save_results(model, frames, "out", force=True)
    errors = 255 * np.abs(
        load_frames("out/removed.mp4").reshape(*is_object.shape, -1) - backgrounds
    )
    return np.array([error[mask].mean() for error, mask in zip(errors, is_object, strict=True)])


def read_table(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def test_a_long_pan_is_inpainted_as_well_as_a_short_one():
    short, long = (compute_fill_errors(create_scene(np.zeros(n, int), pan=1)) for n in (24, 600))
    assert short.mean() < 4 and long.mean() < short.mean() + 0.5  # the panorama's error is 9


def test_each_shot_is_filled_from_its_own_frames():
    shots = np.repeat([0, 1, 0, 2], [30, 25, 7, 20])
    assert compute_fill_errors(create_scene(shots)).max() < 5
    poses = read_table("out/poses.csv")
    assert poses["view"][poses["layer"] == 0].tolist() == shots.tolist()
    backgrounds = [load_frames(f"out/background{x}.png") for x in ("", "_view_0", "_view_2")]
    assert (backgrounds[0] == backgrounds[1]).all() and (backgrounds[0] != backgrounds[2]).any()


def test_clipped_and_dark_keyframes_are_avoided():
    exposures = np.repeat([1, 3, 1, 0.1, 1], [20, 4, 20, 6, 20])
    errors = compute_fill_errors(create_scene(np.zeros(70, int), exposures=exposures))
    assert errors[exposures <= 1].max() < 5


def test_unseen_background_is_inpainted_without_the_object():
    model, frames, backgrounds, is_object = create_scene(np.zeros(6, int), speed=0)
    shot, hidden = model.shots_[0], model.labels_[0] > 0
    shot.background[ndimage.binary_dilation(hidden)] = COLOUR
    model.shots_ = [replace(shot, seen=~hidden)]
    with pytest.warns(UserWarning, match=f"up to {is_object[0].sum()} pixels, in 6 frames"):
        assert compute_fill_errors((model, frames, backgrounds, is_object)).max() < 18  # σ is 18


def test_over_255_layers_have_16_bit_masks_and_bounded_tables():
    numbers = np.arange(900) // 3 + 1
    model, frames, _, is_object = create_scene(np.zeros(900, int), numbers=numbers)
    save_results(model, frames, "out", remove=[1, 299])
    mask = np.array(Image.open("out/masks/00899.png"))
    assert mask.dtype == np.uint16 and (mask == 300 * is_object[-1]).mean() > 0.99
    assert read_table("out/tracks.csv")["layer"].tolist() == numbers.tolist()
    red = load_frames("out/removed.mp4", start=891)[..., 0][is_object[891:]].reshape(3, -1)
    np.testing.assert_allclose(red.mean(axis=1), [0.9, 0.4, 0.9], atol=0.05)
    rows = Path("out/poses.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows if row.split(",")[1] == "1"][-1] == "302"
    assert Image.open("out/summary.png").height < 3000


def test_cached_frames_equal_loaded_ones_and_stay_out_of_memory(monkeypatch):
    monkeypatch.setattr(cache, "MAX_MEMORY_BYTES", 10_000)
    np.save("a.npy", np.random.default_rng(0).integers(256, size=(200, 90, 120, 3), dtype=np.uint8))
    expected = load_frames("a.npy", max_side=100)
    tracemalloc.start()
    frames = read_clip(open_source("a.npy"), max_side=100, cache_directory=Path()).frames
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames.shape == expected.shape and frames.dtype == np.uint8
    assert peak_bytes < expected.size / 5 and list(Path().iterdir()) == [Path("a.npy")]
    np.testing.assert_allclose(frames[150:] / 255, expected[150:], atol=1e-6)


@pytest.mark.parametrize("shape", [(32, 48), (33, 49), (47, 71)])
def test_odd_sizes_are_inpainted_up_to_the_edge(shape):
    numbers = np.arange(40) % 2 + 1
    model, frames, _, _ = create_scene(np.zeros(40, int), speed=3, numbers=numbers)
    frames = np.array([resize_image(frame, shape) for frame in frames])
    np.save("a.npy", frames)
    save_results(model, "a.npy", "out", remove=[1], max_side=48)
    removed = load_frames("out/removed.mp4")
    redness = (removed[..., 0] - removed[..., 1]).max(axis=(1, 2))
    assert redness[numbers == 1].max() < 0.1 and redness[numbers == 2].min() > 0.7
