"""Timestamps, bit depth, HDR, interlacing and alpha, in the formats that support them."""

import av
import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from media_files import (
    FLOAT_FRAMES,
    UINT8_FRAMES,
    assert_frames_close,
    read_timestamps,
    write_video,
)
from PIL import Image, ImageOps

from tmgbook import load_frames, media
from tmgbook.media.yuv import convert_to_bt709, sample_image

UINT16_FRAMES = np.random.default_rng(0).integers(100, 4000, (3, 16, 24, 3)).astype(np.uint16)


def read_source_timestamps(path):
    """The time of each frame as `open_source` reports it, then the end time of the last."""
    frames = list(media.open_source(path).read_frames(slice(None)))
    return [*(frame.time for frame in frames), frames[-1].time + frames[-1].duration]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.avi", {}),
        ("a.avi", {"codec": "mpeg4", "encoder_options": {"bf": "2"}}),
        ("a.h264", {}),
        ("a.ts", {}),
        ("a.mkv", {"audio_seconds": 60}),
        ("a.mkv", {"times": range(9000, 9024)}),
        ("a.mp4", {"times": range(9000, 9024)}),
        ("a.webm", {"codec": "libvpx-vp9", "times": [*range(12), *range(60, 120, 5)]}),
    ],
)
def test_video_frame_count_and_timestamps(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(
        media.clip, "MAX_VALUES", UINT8_FRAMES.size
    )  # an overestimated count would exceed it
    path, ticks = write_video(tmp_path / name, **options), np.array(options.get("times", range(24)))
    assert len(load_frames(path)) == media.open_source(path).count == 24
    np.testing.assert_allclose(
        read_source_timestamps(path), np.r_[ticks - ticks[0], np.ptp(ticks) + 1] / 25
    )


def test_dv_timestamps(tmp_path):
    frames = np.array([cv2.resize(frame, (720, 576)) for frame in UINT8_FRAMES[:3]])
    path = write_video(tmp_path / "a.dv", frames, "dvvideo")
    np.testing.assert_allclose(read_source_timestamps(path), [0, 0.04, 0.08, 0.12])


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_animation_frames_keep_their_delays(tmp_path, name):
    first, *rest = map(Image.fromarray, UINT8_FRAMES[:3])
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[2000, 100, 40])
    np.testing.assert_allclose(read_source_timestamps(tmp_path / name), [0, 2, 2.1, 2.14])


def test_resolution_change_is_scaled_to_first_frame(tmp_path):
    parts = (
        write_video(tmp_path / "a.h264"),
        write_video(tmp_path / "b.h264", UINT8_FRAMES[:, ::2, ::2]),
    )
    (path := tmp_path / "c.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_frames_close(load_frames(path), np.concatenate([FLOAT_FRAMES, FLOAT_FRAMES]), 0.015)
    assert_frames_close(load_frames(path, start=30), FLOAT_FRAMES[6:], 0.015)


def test_interlaced_video_is_deinterlaced(tmp_path):
    frames = np.zeros((8, 48, 96, 3), np.uint8)
    for time, frame in enumerate(frames):
        frame[0::2, : 10 + 8 * time], frame[1::2, : 14 + 8 * time] = 255, 255
    encoder_options = {"x264-params": "tff=1"}
    actual = load_frames(
        write_video(tmp_path / "a.mts", frames, encoder_options=encoder_options), grey=True
    )
    edges = (actual > 0.5).sum(axis=2)
    assert np.unique(edges[:, 4:-4] - 8 * np.arange(8)[:, None]).tolist() in ([10], [14])


def test_hdr_is_tone_mapped_to_srgb(tmp_path):
    """The frame is encoded by the equations of ITU-R BT.2100, with white at 203 nits."""
    linear = np.where(
        FLOAT_FRAMES[0] > 0.04045,
        ((FLOAT_FRAMES[0] + 0.055) / 1.055) ** 2.4,
        FLOAT_FRAMES[0] / 12.92,
    )
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    power = (linear @ np.transpose(to_bt2020) * 203 / 10_000) ** 0.1593
    signal = ((0.8359 + 18.852 * power) / (1 + 18.688 * power)) ** 78.844
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        tags = {"color_trc": "smpte2084", "color_primaries": "bt2020", "colorspace": "smpte170m"}
        stream = container.add_stream("libx264", 25, options={"crf": "0", **tags})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = 48, 64, "yuv444p10le"
        frame = av.VideoFrame.from_ndarray(np.uint16(65535 * signal), "rgb48le")
        container.mux(stream.encode(frame) + stream.encode())
    actual = load_frames(tmp_path / "a.mp4")
    assert_frames_close(actual, FLOAT_FRAMES[:1], 0.04)
    assert np.ptp(actual, axis=3).mean() == pytest.approx(
        np.ptp(FLOAT_FRAMES[0], axis=2).mean(), rel=0.2
    )


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.webm", "libvpx-vp9", "yuva420p"),
        ("a.webm", "libvpx", "yuva420p"),
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.mov", "png", "rgba"),
    ],
)
def test_video_alpha_is_composited_over_white(tmp_path, name, codec, pixel_format):
    frames = np.concatenate([UINT8_FRAMES[:3], np.full((3, 48, 64, 1), 255, np.uint8)], axis=3)
    frames[:, :16, :, 3], expected = 0, FLOAT_FRAMES[:3].copy()
    expected[:, :16] = 1
    options = {
        "encoder_options": {"auto-alt-ref": "0"} if codec == "libvpx" else {},
        "layout": "rgba",
    }
    assert_frames_close(
        load_frames(write_video(tmp_path / name, frames, codec, pixel_format, **options)), expected
    )


def test_16_bit_video_keeps_its_precision(tmp_path):
    path = write_video(
        tmp_path / "a.mkv", UINT16_FRAMES[..., 0], "ffv1", "gray16le", layout="gray16le"
    )
    assert_frames_close(load_frames(path), UINT16_FRAMES[..., 0] / 65535, 1e-5)


@pytest.mark.parametrize("name", ["a.png", "a.ppm", "a.tif", "a.jp2"])
def test_16_bit_colour_image_keeps_its_precision(tmp_path, name):
    image = np.tile(UINT16_FRAMES[0], (3, 2, 1))
    cv2.imwrite(
        str(tmp_path / name), image[..., ::-1], [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000]
    )
    assert_frames_close(load_frames(tmp_path / name), image[None] / 65535, 1e-5)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (UINT16_FRAMES, {"photometric": "rgb", "compression": "lzw"}),
        (UINT16_FRAMES, {"photometric": "rgb", "byteorder": ">", "bigtiff": True}),
        (UINT16_FRAMES.transpose(0, 3, 1, 2), {"photometric": "rgb", "planarconfig": "separate"}),
        (
            np.pad(UINT16_FRAMES, [(0, 0)] * 3 + [(0, 1)], constant_values=65535),
            {"photometric": "rgb"},
        ),
        (np.pad(~UINT16_FRAMES, [(0, 0)] * 3 + [(0, 1)]), {"photometric": "separated"}),
        (UINT16_FRAMES / 65535, {"photometric": "rgb"}),
    ],
)
def test_high_depth_tiff_keeps_its_precision(tmp_path, stored, options):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_frames_close(load_frames(tmp_path / "a.tif"), UINT16_FRAMES / 65535, 1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "pixels", [UINT8_FRAMES[0, ..., 0], UINT16_FRAMES[0, ..., 0]], ids=["8", "16"]
)
def test_tiff_orientation_is_applied(tmp_path, orientation, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(274, "H", 1, orientation)])
    image = Image.fromarray(pixels)
    image.getexif()[274] = orientation
    expected = np.array(ImageOps.exif_transpose(image)) / np.iinfo(pixels.dtype).max
    assert_frames_close(load_frames(tmp_path / "a.tif"), expected[None], 1e-6)


@pytest.mark.parametrize(
    ("pages", "dtype", "expected"),
    [
        ([200, 1, 100], "f4", [200 / 255, 1 / 255, 100 / 255]),
        ([0.5, 0.25, 1], "f8", [0.5, 0.25, 1]),
        ([-250, 1000, 0], "f4", [0, 1, 0.2]),
        ([-1000, 3000, 1], "i2", [0, 1, 0.25025]),
        ([1, 80_000, 40_000], "u4", [1 / 80_000, 1, 0.5]),
    ],
)
def test_value_range_is_independent_of_format_and_selection(tmp_path, pages, dtype, expected):
    stack = np.array(pages, dtype)[:, None, None] * np.ones((8, 9), dtype)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    np.save(tmp_path / "a.npy", stack)
    (tmp_path / "directory").mkdir()
    for number, page in enumerate(stack):
        tifffile.imwrite(tmp_path / f"directory/{number}.tif", page)
    for name in "a.tif", "a.npy", "directory":
        np.testing.assert_allclose(load_frames(tmp_path / name)[:, 0, 0], expected, atol=1e-6)
        np.testing.assert_allclose(load_frames(tmp_path / name, 1, 2), expected[1], atol=1e-6)


def test_tiff_thumbnail_is_skipped(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(UINT8_FRAMES[0, ::4, ::4], subfiletype=1)
        tiff.write(UINT8_FRAMES[0])
    assert_frames_close(load_frames(tmp_path / "a.tif"), FLOAT_FRAMES[:1], 1e-6)


def test_pickled_objects_in_npz_are_skipped(tmp_path):
    np.savez(tmp_path / "a.npz", frames=UINT8_FRAMES, notes={"camera": "mine"})
    assert_frames_close(load_frames(tmp_path / "a.npz"), FLOAT_FRAMES, 1e-6)


def test_saved_video_is_tagged_bt709_and_round_trips(tmp_path):
    colours = np.array([(0.8, 0.1, 0.1), (0.1, 0.8, 0.1), (0.5, 0.5, 0.5)])
    frames = colours[:, None, None] * np.ones((16, 16, 1))
    media.save_video(tmp_path / "a.mp4", frames, 30000 / 1001)
    with av.open(str(tmp_path / "a.mp4")) as container:
        frame = next(container.decode(video=0))
    assert frame.colorspace == frame.color_primaries == frame.color_trc == frame.color_range == 1
    assert frame.to_ndarray()[0, 0] == pytest.approx(16 + 219 * (0.1 + 0.7 * 0.2126), abs=1)
    assert_frames_close(load_frames(tmp_path / "a.mp4"), frames, 0.003)
    np.testing.assert_allclose(
        read_timestamps(tmp_path / "a.mp4"), np.arange(4) * 1.001 / 30, atol=1e-3
    )


@pytest.mark.parametrize("tags", [{}, {"colorspace": 1, "color_range": 2}])
def test_planar_frames_convert_to_rgb_and_bt709_without_bias(tmp_path, monkeypatch, tags):
    path = write_video(tmp_path / "a.mp4", UINT8_FRAMES[:1], tags=tags)
    (frame,) = media.open_source(path).read_frames(slice(None))
    monkeypatch.setattr(media.video, "_is_plain_yuv", lambda _: False)  # FFmpeg then converts it
    image, expected = frame.pixels, 255 * load_frames(path)[0]
    pixels = np.asarray(image)
    for actual in pixels, np.asarray(convert_to_bt709(image)):
        assert np.abs(actual - expected).mean() < 1.2
        assert np.abs((actual - expected).mean(axis=(0, 1))).max() < 0.5
    assert (image[3:20, 5:31] == pixels[3:20, 5:31]).all()
    xy = np.float32(np.dstack(np.indices((48, 64))[::-1]))
    assert np.abs(sample_image(image, xy) - pixels.astype(int)).max() <= 3


def test_grey_video_loads_as_grey(tmp_path):
    ramp = np.arange(256, dtype=np.uint8) * np.ones((2, 16, 1), np.uint8)
    media.save_video(tmp_path / "a.mp4", ramp)
    assert_frames_close(load_frames(tmp_path / "a.mp4"), ramp / 255, 0.003)


def test_gather_reads_subdirectories_and_resizes_images(tmp_path):
    image = Image.fromarray(UINT8_FRAMES[0])
    for name, variant in {
        "top.png": image,
        "b10/large.png": image.resize((128, 96)),
        "b2/deeper/narrow.png": image.crop((8, 0, 56, 48)),
        "b2/same.png": image,
        ".cache/thumbnail.png": image,
        "out/summary.png": image,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        variant.save(tmp_path / name)
    (tmp_path / "out/clusters.csv").touch()
    (tmp_path / "b2/loop").symlink_to(tmp_path)
    files = "top.png", "b2/same.png", "b2/deeper/narrow.png", "b10/large.png"
    assert media.open_source(tmp_path, recursive=True).file_names == files
    assert_frames_close(
        load_frames(tmp_path, gather=True)[:, :, 8:56], FLOAT_FRAMES[[0] * 4, :, 8:56], 0.003
    )
    assert len(load_frames(tmp_path)) == 1


def test_default_image_of_an_animated_png_is_not_a_frame(tmp_path):
    poster, *frames = map(Image.fromarray, UINT8_FRAMES[:4])
    poster.save(tmp_path / "a.png", save_all=True, append_images=frames, default_image=True)
    assert_frames_close(load_frames(tmp_path / "a.png"), FLOAT_FRAMES[1:4], 1e-6)


def test_no_image_in_a_directory_is_skipped_silently(tmp_path):
    for index, suffix in enumerate(["jpe", "j2k", "qoi", "pcx"]):
        Image.fromarray(UINT8_FRAMES[index]).save(tmp_path / f"{index}.{suffix}", quality=95)
    assert_frames_close(load_frames(tmp_path), FLOAT_FRAMES[:4], 0.015)
    (tmp_path / "4.jxl").write_bytes(imagecodecs.jpegxl_encode(UINT8_FRAMES[4]))
    with pytest.raises(ValueError, match=r"4\.jxl is not an image in a supported format"):
        load_frames(tmp_path)


@pytest.mark.parametrize("frames", [UINT8_FRAMES, UINT8_FRAMES * np.uint16(257), FLOAT_FRAMES])
def test_writers_keep_the_values_of_each_dtype(tmp_path, frames):
    for name, bit_depth in ("a.png", 8), ("b.png", 16), ("c.tif", 8):
        media.save_picture(tmp_path / name, frames[0], bit_depth=bit_depth)
        assert_frames_close(load_frames(tmp_path / name), FLOAT_FRAMES[:1], 1e-6)
    for name, format_name in ("a.mov", "qt"), ("a.mp4", "isom"), ("a.mkv", "matroska"):
        media.save_video(tmp_path / name, frames)
        assert_frames_close(load_frames(tmp_path / name), tolerance=0.015)
        assert format_name.encode() in (tmp_path / name).read_bytes()[:40]


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.gif", lambda path: media.save_video(path, FLOAT_FRAMES), "suffix .mp4"),
        ("a.mp4", lambda path: media.save_picture(path, FLOAT_FRAMES[0]), "suffix .png"),
        ("a.jpg", lambda path: media.save_picture(path, FLOAT_FRAMES[0], None, 16), "suffix .png"),
        ("a.png", lambda path: media.save_picture(path, np.int64(UINT8_FRAMES[0])), "int64"),
    ],
)
def test_unsupported_output_leaves_the_file_unchanged(tmp_path, name, save, message):
    (tmp_path / name).write_text("user")
    with pytest.raises(ValueError, match=message):
        save(tmp_path / name)
    assert (tmp_path / name).read_text() == "user"
