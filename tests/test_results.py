"""Full-size results, on a generated scene with per-pixel ground truth."""

import av
import cv2
import numpy as np
import pytest
from media_files import read_timestamps, write_video
from PIL import Image
from scipy import ndimage

from tmgbook import GLOMO, TMG, datasets, load_frames, save_results, transforms
from tmgbook.cli import main

FRAME_COUNT, SHAPE, WORKING_SIDE = 20, (240, 400), 100
COLOURS = (200, 50, 40), (40, 60, 210)


def render_scene(pan):
    """Two discs with soft shadows cross a fine texture, which moves `pan` pixels per frame."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(SHAPE[0], SHAPE[1] + pan * FRAME_COUNT))
    texture = 200 * ndimage.gaussian_filter(noise, 5) + 30 * ndimage.gaussian_filter(noise, 0.8)
    background = (texture[..., None] + (140, 150, 120)).clip(0, 255)
    backgrounds = np.array(
        [background[:, pan * time :][:, : SHAPE[1]] for time in range(FRAME_COUNT)]
    )
    frames, labels, shadows = backgrounds.copy(), *np.zeros((2, FRAME_COUNT, *SHAPE), np.uint8)
    rows, columns = np.indices(SHAPE)
    for time in range(FRAME_COUNT):
        centres = (70, 45 + 16 * time), (100, 355 - 15 * time)
        for label, (row, column) in enumerate(centres, start=1):
            shadow = np.hypot(rows - row - 52, (columns - column) / 1.5) < 18
            frames[time] *= 1 - 0.3 * ndimage.gaussian_filter(1.0 * shadow, 2)[..., None]
            shadows[time][shadow] = label
        for label, (row, column) in reversed(list(enumerate(centres, start=1))):
            disc = np.hypot(rows - row, columns - column) < 33
            stripes = 1 + 0.15 * np.sin((columns - column) / 4) * np.sin((rows - row) / 4)
            frames[time][disc] = stripes[disc, None] * COLOURS[label - 1]
            labels[time][disc] = label
    return np.uint8(frames), labels, shadows * (labels == 0), backgrounds


@pytest.fixture(scope="module", params=[0, 3], ids=["still", "panning"])
def scene(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("scene")
    frames, labels, shadows, backgrounds = render_scene(request.param)
    np.save(directory / "clip.npy", frames)
    model = GLOMO(2).fit(load_frames(directory / "clip.npy", max_side=WORKING_SIDE))
    save_results(model, directory / "clip.npy", directory / "all")
    return directory, model, frames, labels, shadows, backgrounds


def read_masks(directory):
    return np.array([Image.open(file) for file in sorted(directory.glob("masks/*.png"))])


def find_distant_pixels(regions):
    return ndimage.maximum_filter(regions, (1, 25, 25)) == 0


def compute_error(actual, expected, mask):
    return np.abs(255 * actual - expected)[mask].mean()


def test_masks_follow_full_size_edges(scene):
    directory, model, _, labels, shadows, _ = scene
    assert Image.open(directory / "all/masks/00000.png").mode == "P"
    enlarged = np.array([cv2.resize(np.float32(x > 0), SHAPE[::-1]) for x in model.labels_]) > 0.5
    masks, evaluated = read_masks(directory / "all"), find_distant_pixels(shadows)
    guided_errors, bilinear_errors = (
        (actual != (labels > 0))[evaluated].sum() for actual in (masks > 0, enlarged)
    )
    assert guided_errors < bilinear_errors / 2 and (masks == labels)[labels > 0].mean() > 0.98


def test_only_objects_and_shadows_are_inpainted(scene):
    directory, model, frames, labels, shadows, backgrounds = scene
    removed, overlay = (
        load_frames(directory / f"all/{name}.mp4") for name in ("removed", "overlay")
    )
    distant = find_distant_pixels(labels + shadows)
    assert compute_error(removed, frames, distant) < 2.5
    assert compute_error(overlay, frames, distant) < 2.5
    rendered = np.array([cv2.resize(x, SHAPE[::-1]) for x in model.reconstruct([])])
    assert compute_error(rendered, backgrounds, labels > 0) > 6  # downscaling loses the texture
    assert compute_error(removed, backgrounds, labels > 0) < 4
    assert compute_error(removed, backgrounds, shadows > 0) < 4
    assert compute_error(overlay, frames, labels > 0) > 20


@pytest.mark.parametrize("removed_label", [1, 2])
def test_remove_selects_layers(scene, tmp_path, removed_label):
    directory, model, frames, labels, shadows, backgrounds = scene
    save_results(model, frames, tmp_path, remove=[removed_label])
    removed, kept_label = load_frames(tmp_path / "removed.mp4"), 3 - removed_label
    is_separated = np.isin(range(FRAME_COUNT), [0, 2, 17, 19])[:, None, None]
    assert compute_error(removed, frames, labels == kept_label) < 3.5
    assert compute_error(removed, frames, is_separated & (shadows == kept_label)) < 3
    hole = is_separated & (labels + shadows == removed_label)
    assert compute_error(removed, backgrounds, hole) < 4
    if removed_label == 1:  # the centre of the rear disc, which was occluded
        assert np.abs(255 * removed[10, 90, 205] - COLOURS[1]).max() < 40


def test_save_results_matches_the_command(tmp_path):
    clip = write_video(tmp_path / "a.mp4", render_scene(0)[0][:8])
    options = "--start 1 --step 2 --crop 10 20 200 300 --max-side 70 --grey"
    assert main(["layers", str(clip), "-o", str(tmp_path / "a"), *options.split()]) == 0
    selection = {"start": 1, "step": 2, "crop": (10, 20, 200, 300)}
    model = GLOMO(random_state=0).fit(load_frames(clip, max_side=70, grey=True, **selection))
    save_results(model, clip, tmp_path / "b", **selection)
    first, second = ((tmp_path / name / "tmgbook-files.json").read_text() for name in "ab")
    assert first == second and "masks/00007.png" in first
    assert load_frames(tmp_path / "b/removed.mp4").shape == (4, 190, 280, 3)
    with pytest.raises(ValueError, match="options that load_frames was given"):
        save_results(model, clip, tmp_path / "c")
    with pytest.raises(ValueError, match="count from 1"):
        save_results(model, clip, tmp_path / "c", remove=[0], **selection)
    assert not (tmp_path / "c").exists()


def test_only_the_fitted_frames_are_accepted(tmp_path):
    frames = render_scene(0)[0][:, ::4, ::4]
    model = GLOMO(2).fit(frames[:10])
    compressed = write_video(tmp_path / "a.mp4", frames[:10], encoder_options={"crf": "32"})
    grey = frames[:10] @ [0.299, 0.587, 0.114] / 255
    for data in compressed, grey, frames[:10].repeat(2, 1).repeat(2, 2):
        save_results(model, data, tmp_path / "accepted", remove=[], force=True)
    other_scenery = np.where(render_scene(0)[1][:10, ::4, ::4, None], frames[:10], frames[0, ::-1])
    for data in frames[10:], frames[1:11], frames[9::-1], other_scenery:
        with pytest.raises(ValueError, match="was not fitted to these frames"):
            save_results(model, data, tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_videos_keep_variable_timestamps(tmp_path):
    ticks = [7, 8, 9, 30, 31, 35, 90, 91]
    clip = write_video(tmp_path / "a.mkv", render_scene(0)[0][:8, ::4, ::4], times=ticks)
    assert main(["layers", str(clip), "-o", str(tmp_path / "out")]) == 0
    for name in "overlay.mp4", "removed.mp4":
        expected = (np.array([*ticks, 92]) - 7) / 25
        np.testing.assert_allclose(read_timestamps(tmp_path / "out" / name), expected, atol=1e-3)
        with av.open(str(tmp_path / "out" / name)) as container:
            assert next(container.decode(video=0)).colorspace == 1  # BT.709


@pytest.mark.parametrize("pedestal", [0, 20_000])
def test_dim_images_are_stretched_without_losing_precision(tmp_path, capsys, pedestal):
    shapes = datasets.make_shapes(count=60, clutter=0.5).images.clip(0, 1)
    images = np.uint16(pedestal + 900 * shapes)
    np.save(tmp_path / "a.npy", images)
    assert main(["cluster", str(tmp_path / "a.npy"), "-o", str(tmp_path / "out")]) == 0
    assert "as white" in capsys.readouterr().err
    (mean,), arrays = (
        load_frames(tmp_path / "out/mean_0.png"),
        np.load(tmp_path / "out/parameters.npz"),
    )
    black, white = arrays["levels"]
    assert np.ptp(mean) > 0.5 and len(np.unique(load_frames(tmp_path / "out/aligned"))) > 500
    np.testing.assert_allclose(
        black + mean * (white - black), arrays["means"][0, 2:-2, 2:-2], atol=1e-6
    )


def test_stretch_ignores_a_hot_pixel(tmp_path):
    frames = render_scene(0)[0][:8, ::4, ::4, 1].astype(np.uint16) * 4
    frames[:, 5, 5] = 65535
    with pytest.warns(UserWarning, match="as white"):
        save_results(GLOMO().fit(frames), frames, tmp_path)
    for name in "background.png", "removed.mp4", "overlay.mp4", "summary.png":
        assert np.median(load_frames(tmp_path / name)) > 0.4


def test_affine_tmg_saves_all_pose_columns(tmp_path):
    images = 255 * datasets.make_shapes(count=20).images
    rotations = transforms.affine(angles=[-20, 0, 20], interpolation="permutation")
    with pytest.warns(UserWarning, match="as white"):
        save_results(TMG(2, rotations, refine=False, random_state=0).fit(images), images, tmp_path)
    header, *rows = (tmp_path / "clusters.csv").read_text().splitlines()
    assert header.endswith("scale,shear,input_row_shift,input_column_shift,input_degrees")
    assert len(rows) == 20
    assert 0.05 < load_frames(tmp_path / "mean_1.png").mean() < 0.8
