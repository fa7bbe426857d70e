"""TIFFs as microscopes and editors write them: axes, layouts, compression and colour."""

import numpy as np
import pytest
import tifffile
from media_files import FLOAT_FRAMES, UINT8_FRAMES, assert_frames_close
from PIL import Image

from tmgbook import load_frames

STACK = np.random.default_rng(0).integers(65536, size=(6, 3, 16, 20), dtype=np.uint16)  # TCYX


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("channel_count", [2, 3])
@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TCYX", {"imagej": True}),
        ("ZCYX", {"imagej": True, "truncate": True, "byteorder": ">"}),
        ("TCYX", {"ome": True, "compression": "zlib"}),
        ("CTYX", {"ome": True}),
    ],
)
def test_channels_become_colours(path, axes, options, channel_count):
    stored = np.moveaxis(STACK[:, :channel_count], 1, axes.index("C"))
    tifffile.imwrite(path, stored, photometric="minisblack", metadata={"axes": axes}, **options)
    expected = np.moveaxis(STACK, 1, 3) / 65535 * (np.arange(3) < channel_count)
    assert_frames_close(load_frames(path), expected, 1e-6)
    assert_frames_close(load_frames(path, start=1, step=2), expected[1::2], 1e-6)


@pytest.mark.parametrize(
    ("axes", "shape"), [("TZYX", (6, 3)), ("TCYX", (3, 6)), ("TZCYX", (3, 3, 2))]
)
def test_ambiguous_axes_are_named(path, axes, shape):
    tifffile.imwrite(path, STACK.reshape(*shape, 16, 20), imagej=True, metadata={"axes": axes})
    with pytest.raises(ValueError, match=f"a.tif is ambiguous: its axes are {axes}.*Duplicate"):
        load_frames(path)


def test_frame_axis_reads_channels_as_frames(path):
    tifffile.imwrite(path, STACK[0], imagej=True, metadata={"axes": "CYX"})
    assert load_frames(path).shape == (1, 16, 20, 3)
    assert_frames_close(load_frames(path, frame_axis=0), STACK[0] / 65535, 1e-6)


@pytest.mark.parametrize("options", [{"imagej": True}, {"imagej": True, "byteorder": ">"}, {}])
def test_stack_with_one_header(path, options):
    tifffile.imwrite(path, STACK[:, 0], truncate=True, **options)
    assert_frames_close(load_frames(path), STACK[:, 0] / 65535, 1e-6)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="truncated"):
        load_frames(path)


@pytest.mark.parametrize("metadata", [None, {}])
def test_pages_of_mixed_formats_keep_their_order(path, metadata):
    with tifffile.TiffWriter(path) as tiff:
        for index, page in enumerate(STACK[:, 0]):
            tiff.write(page, compression="zlib" if index % 2 else None, metadata=metadata)
    assert_frames_close(load_frames(path), STACK[:, 0] / 65535, 1e-6)


def test_several_ome_stacks_are_rejected(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for channel in range(2):
            tiff.write(STACK[:, channel], metadata={"axes": "TYX"})
    with pytest.raises(ValueError, match="has 2 stacks"):
        load_frames(path)


def test_directory_of_one_ome_series(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="1"><UUID FileName="{t}.tif">urn:uuid:{t}</UUID>'
        "</TiffData>"
        for t in range(6)
    )
    for time, page in enumerate(STACK[:, 0]):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{time}"><Image><Pixels Type="uint16" '
            'DimensionOrder="XYCZT" SizeX="20" SizeY="16" SizeC="1" SizeZ="1" SizeT="6">'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"{time}.tif", page, description=xml, metadata=None)
    assert_frames_close(load_frames(tmp_path), STACK[:, 0] / 65535, 1e-6)


@pytest.mark.parametrize("compression", ["jpeg2000", "jpegxl", "lerc", "webp", "jpeg", "zstd"])
def test_compression(path, compression):
    tifffile.imwrite(path, UINT8_FRAMES[:5], photometric="rgb", compression=compression)
    assert_frames_close(load_frames(path), FLOAT_FRAMES[:5], 0.015)


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "YCbCr", "LAB", "LA", "RGBA"])
def test_colour_modes_agree_with_pillow(path, mode):
    image = Image.fromarray(UINT8_FRAMES[0]).convert(mode)
    image.save(path, compression="group4" if mode == "1" else None)
    assert np.abs(np.atleast_3d(load_frames(path)[0]) * 255 - image.convert("RGB")).max() < 1.01


def test_16_bit_palette(path):
    colormap = np.random.default_rng(1).integers(65536, size=(3, 65536), dtype=np.uint16)
    tifffile.imwrite(path, STACK[0, 0], photometric="palette", colormap=colormap)
    assert_frames_close(load_frames(path), colormap.T[STACK[:1, 0]] / 65535, 1e-6)


@pytest.mark.parametrize("bits", [4, 10, 12])
def test_packed_samples_span_black_to_white(path, bits):
    levels = (STACK[:, 0] >> 16 - bits).astype(np.uint8 if bits < 8 else np.uint16)
    tifffile.imwrite(path, levels, bitspersample=bits)
    assert_frames_close(load_frames(path), levels / (2**bits - 1), 1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_associated_alpha_is_composited_over_white(path, dtype):
    pixels = np.full((16, 20, 4), np.iinfo(dtype).max * np.array([0.4, 0.2, 0, 0.4])).round()
    tifffile.imwrite(path, pixels.astype(dtype), photometric="rgb", extrasamples=["assocalpha"])
    assert_frames_close(load_frames(path), np.full((1, 16, 20, 3), [1, 0.8, 0.6]), 1e-5)
