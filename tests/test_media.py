"""Each supported format decodes to the expected frames, and each invalid file raises an error."""

import os
import re
import traceback
from fractions import Fraction

import av
import numpy as np
import pytest
from media_files import FLOAT_FRAMES, UINT8_FRAMES, assert_frames_close, write_video
from PIL import Image
from scipy.io import savemat

from tmgbook import load_frames, media


def write_truncated(path, save, content):
    save(path, content)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


VARIABLE_TIMESTAMPS = [0, 1, 2, 9, 10, 11, 30, *range(40, 57)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("my clip [é] 100%d.MOV", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.mkv", {"audio_seconds": 3}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("a.mp4", {"audio_seconds": 3}),
        ("a.mp4", {"times": VARIABLE_TIMESTAMPS}),
        ("a.mkv", {"times": VARIABLE_TIMESTAMPS}),
        ("a.avi", {"times": VARIABLE_TIMESTAMPS, "codec": "mpeg4"}),
        ("a.mp4", {"pixel_format": "yuv420p10le"}),
        ("a.mp4", {"pixel_format": "yuv420p10le", "tags": {"colorspace": 1, "color_range": 2}}),
        ("a.mp4", {"frames": np.rot90(UINT8_FRAMES, 1, (1, 2)), "rotation": -90}),
        ("a.mov", {"frames": np.rot90(UINT8_FRAMES, 2, (1, 2)), "rotation": 180}),
        ("a.mp4", {"frames": UINT8_FRAMES[:, :, ::-1], "mirror": True}),
        ("a.mp4", {"frames": UINT8_FRAMES.swapaxes(1, 2), "rotation": -90, "mirror": True}),
        (
            "a.mp4",
            {"frames": UINT8_FRAMES[:, :, ::2], "tags": {"sample_aspect_ratio": Fraction(2)}},
        ),
        ("a.webm", {"codec": "libvpx-vp9", "live": "1"}),
        ("a.wmv", {"codec": "wmv2"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_video_formats_decode_to_the_source_frames(tmp_path, name, options):
    assert_frames_close(load_frames(write_video(tmp_path / name, **options)))


def test_odd_dimensions_round_trip(tmp_path):
    frames = load_frames(write_video(tmp_path / "a.webm", UINT8_FRAMES[:, :47, :63], "libvpx-vp9"))
    assert_frames_close(frames, FLOAT_FRAMES[:, :47, :63])
    media.save_video(tmp_path / "b.mp4", frames)
    assert_frames_close(load_frames(tmp_path / "b.mp4", crop=(0, 0, 47, 63)), frames, 0.02)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.webm", {"codec": "libvpx-vp9"}),
    ],
)
def test_truncated_video_reports_readable_frame_count(tmp_path, name, options):
    path = write_video(tmp_path / name, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=f"{name} is .*truncated") as error:
        load_frames(path)
    count = int(re.search(r"(\d+) frames can be read", str(error.value))[1])
    assert count < 24 and (count > 0 or options == {} and name == "a.mp4")
    assert count == 0 or len(load_frames(path, stop=count)) == count


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart", "audio_seconds": 1}),
        ("a.mkv", {"audio_seconds": 1}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.wmv", {"codec": "wmv2"}),
    ],
)
def test_truncation_is_detected_at_any_length(tmp_path, name, options):
    content = (path := write_video(tmp_path / name, **options)).read_bytes()
    for removed_size in np.geomspace(200, len(content) / 2, 12).astype(int):
        for length in removed_size, len(content) - removed_size:
            path.write_bytes(content[:length])
            with pytest.raises(ValueError, match=r"truncated.* \d+ frames can be read"):
                load_frames(path)


def test_frame_count_respects_edit_lists_and_live_streams(tmp_path):
    trimmed = write_video(tmp_path / "a.mp4", times=range(-9, 15))  # the edit list discards 9
    assert_frames_close(load_frames(trimmed), FLOAT_FRAMES[9:])
    assert media.open_source(trimmed).count == 15
    streamed = write_video(tmp_path / "a.webm", codec="libvpx-vp9", live="1")
    assert media.open_source(streamed).count == 24


def test_non_utf8_metadata_is_ignored(tmp_path):
    path = write_video(tmp_path / "a.avi", codec="mpeg4")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert_frames_close(load_frames(path))


def test_cover_art_is_not_video(tmp_path):
    with av.open(str(tmp_path / "song.mp3"), "w") as container:
        audio, cover = container.add_stream("mp3", 8000, layout="mono"), container.add_stream("png")
        context = cover.codec_context
        context.height, context.width, context.pix_fmt = 48, 64, "rgb24"
        container.mux(
            cover.encode(av.VideoFrame.from_ndarray(UINT8_FRAMES[0], "rgb24")) + cover.encode()
        )
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(audio.encode(silence) + audio.encode())
    with pytest.raises(ValueError, match="not a video"):
        load_frames(tmp_path / "song.mp3")


def test_matlab_logical_array_maps_to_black_and_white(tmp_path):
    masks = UINT8_FRAMES[..., 0] > 128
    savemat(tmp_path / "a.mat", {"masks": np.moveaxis(masks, 0, -1)})
    assert_frames_close(load_frames(tmp_path / "a.mat"), masks, 1e-6)


def test_multi_page_tiff_in_directory_is_rejected(tmp_path):
    first, *rest = map(Image.fromarray, UINT8_FRAMES)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    with pytest.raises(ValueError, match=r"a\.tif contains 24 frames"):
        load_frames(tmp_path)


@pytest.mark.parametrize("name", ["a.gif", "a.TIFF", "a.png"])
def test_animations_and_multi_page_tiffs(tmp_path, name):
    first, *rest = map(Image.fromarray, UINT8_FRAMES)
    first.save(path := tmp_path / name, save_all=True, append_images=rest)
    assert_frames_close(load_frames(path), tolerance=0.015)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        load_frames(path)


def test_directory_with_mixed_formats_and_non_image_files(tmp_path):
    (directory := tmp_path / "shots [été]").mkdir()
    grey, exif = UINT8_FRAMES[..., 0], Image.Exif()
    exif[0x0112] = 6
    for index in range(12):
        Image.fromarray(UINT8_FRAMES[index]).save(directory / f"Frame{index}.png")
    for index in range(1, 7):
        (directory / f"Frame{index}.png").unlink()
    Image.fromarray(grey[1]).save(directory / "frame1.PNG")
    Image.fromarray(grey[2].astype(np.uint16) * 257).save(directory / "frame2.tif")
    Image.fromarray(UINT8_FRAMES[3]).quantize().save(directory / "frame3.gif")
    Image.fromarray(np.dstack([UINT8_FRAMES[4], np.full_like(grey[4], 51)])).save(
        directory / "frame4.png"
    )
    Image.fromarray(np.rot90(UINT8_FRAMES[5])).save(directory / "frame5.JPG", exif=exif, quality=98)
    Image.fromarray(grey[6].astype(np.uint16) * 257).save(directory / "frame6.pgm")
    for ignored_name in ".DS_Store", "._Frame0.png", "Thumbs.db", "notes.txt":
        (directory / ignored_name).write_text("junk")
    expected = FLOAT_FRAMES[:12].copy()
    expected[[1, 2, 6]], expected[4] = FLOAT_FRAMES[[1, 2, 6], ..., :1], 0.2 * FLOAT_FRAMES[4] + 0.8
    for frame, expected_frame in zip(load_frames(directory), expected, strict=True):
        assert_frames_close(frame, expected_frame, 0.015)


@pytest.mark.parametrize("colour", [False, True])
def test_array_formats(tmp_path, colour):
    stack = UINT8_FRAMES if colour else UINT8_FRAMES[..., 0]
    np.save(tmp_path / "a.npy", stack)
    np.savez(tmp_path / "b.npz", frames=stack / 255, rate=25)
    savemat(tmp_path / "c.mat", {"video": np.moveaxis(stack, 0, -1).astype(float), "rate": 25})
    savemat(tmp_path / "d.mat", {"video": stack})
    for name, axis in ("a.npy", None), ("b.npz", None), ("c.mat", None), ("d.mat", 0):
        assert_frames_close(load_frames(tmp_path / name, frame_axis=axis), stack / 255, 1e-6)


@pytest.mark.parametrize("name", ["a.npy", "a.mp4"])
def test_crop_selection_resize_and_grey(tmp_path, name):
    np.save(tmp_path / "a.npy", UINT8_FRAMES)
    write_video(tmp_path / "a.mp4")
    frames = load_frames(tmp_path / name, 2, 11, 3, crop=(4, 10, 24, 50), max_side=20, grey=True)
    expected = FLOAT_FRAMES[2:11:3, 4:24, 10:50].reshape(3, 10, 2, 20, 2, 3).mean((2, 4))
    assert_frames_close(frames, expected @ [0.299, 0.587, 0.114])


@pytest.mark.parametrize(
    ("name", "create_file", "message"),
    [
        ("gone.mp4", lambda path: None, "does not exist"),
        ("a.mp4", lambda path: path.touch(), "is empty"),
        ("a.mp4", lambda path: path.write_text("hello " * 99), "not a video"),
        ("a.txt", lambda path: path.write_text("hello " * 999), "not a video"),
        ("a.png", lambda path: path.write_text("hello"), "not an image"),
        ("a.npy", lambda path: path.write_text("hello"), "not an array"),
        ("directory", lambda path: path.mkdir(), "no images in"),
        ("a.npy", lambda path: np.save(path, UINT8_FRAMES[0]), "ambiguous.*frame_axis"),
        ("a.npy", lambda path: np.save(path, [{}]), "Python objects"),
        ("a.npy", lambda path: write_truncated(path, np.save, UINT8_FRAMES), "truncated"),
        ("a.npz", lambda path: write_truncated(path, np.savez, UINT8_FRAMES), "truncated"),
        ("a.mat", lambda path: write_truncated(path, savemat, {"x": UINT8_FRAMES}), "truncated"),
        ("a.mat", lambda path: path.write_text("# Created by Octave\n" * 20), "Octave.*-v7"),
        ("a.mat", lambda path: path.write_bytes(b"MATLAB 7.3".ljust(124) + b"\0\2IM"), "-v7"),
        ("a.heic", lambda path: path.write_bytes(b"\0\0\0\x18ftypheic" * 9), "format.*JPEG"),
        ("a.png", lambda path: Image.new("1", (16_000, 12_000)).save(path), "limit.*pixels"),
        ("a.npy", lambda path: np.save(path, FLOAT_FRAMES * np.nan), "NaN"),
        ("a.npz", lambda path: np.savez(path, x=UINT8_FRAMES, y=UINT8_FRAMES), "several stacks"),
        ("a.mat", lambda path: savemat(path, {"x": np.eye(3)}), "no stack"),
    ],
)
def test_invalid_file_error_names_path_and_cause(tmp_path, name, create_file, message):
    create_file(tmp_path / name)
    with pytest.raises((ValueError, FileNotFoundError), match=message) as error:
        load_frames(tmp_path / name)
    assert name in str(error.value)
    assert ("truncated" in str(error.value)) == (message == "truncated") or name == "a.mp4"
    assert error.value.__context__ is None or error.value.__suppress_context__


@pytest.mark.parametrize("name", ["a.mp4", "a.pdf", "a.txt", "a.bin", "a.docx", "a.svg", "a"])
def test_non_video_error_lists_supported_formats(tmp_path, name):
    (tmp_path / name).write_text('<svg xmlns="http://www.w3.org/2000/svg"></svg>\n' * 80)
    with pytest.raises(ValueError, match="not a video.*directory of images") as error:
        load_frames(tmp_path / name)
    assert "".join(traceback.format_exception(error.value)).count("Traceback") == 1


def test_size_mismatch_error_names_the_file(tmp_path):
    Image.fromarray(UINT8_FRAMES[0]).save(tmp_path / "1.png")
    Image.fromarray(UINT8_FRAMES[0, 1:]).save(tmp_path / "2.png")
    with pytest.raises(ValueError, match=r"2\.png is 47 x 64"):
        load_frames(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 30}, "It has 24"),
        ({"step": 0}, "step"),
        ({"crop": (0, 0, 99, 9)}, "48 high"),
        ({}, "max_side"),
    ],
)
def test_invalid_options_and_value_limit(tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(media.clip, "MAX_VALUES", 100_000)
    with pytest.raises(ValueError, match=message):
        load_frames(write_video(tmp_path / "a.mp4"), **options)


def test_permission_error_is_not_reported_as_a_missing_file(tmp_path, monkeypatch):
    def deny_access(path, **_):
        raise PermissionError(13, "Permission denied", str(path))

    with monkeypatch.context() as patch, pytest.raises(PermissionError, match=r"a\.mp4"):
        patch.setattr(os, "stat", deny_access)  # chmod has no effect on root
        load_frames(tmp_path / "a.mp4")
