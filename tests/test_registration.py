"""`tmgbook cluster` aligns a stack at the input's size."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from tmgbook import datasets, load_frames, metrics
from tmgbook.cli import main


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def render_drift(shifts, side):
    """Crops of `side` pixels from a photograph that is displaced by each of `shifts`."""
    spectrum = np.fft.fft2(datasets.load_photo("gravel")[: side + 40, : side + 40])
    frames = [np.fft.ifft2(ndimage.fourier_shift(spectrum, shift)).real for shift in shifts]
    return np.array(frames)[:, 20:-20, 20:-20]


def run_cluster(images, options=""):
    """Return the rows of clusters.csv for `images`, and their shifts in the input's pixels."""
    np.save("images.npy", images)
    assert main(["cluster", "images.npy", "-o", "out", *options.split()]) == 0
    rows = np.genfromtxt("out/clusters.csv", delimiter=",", names=True)
    return rows, np.c_[rows["input_row_shift"], rows["input_column_shift"]]


@pytest.mark.parametrize(
    ("noise", "pattern", "final_gain", "tolerance"),
    [(0.01, 0, 1, 0.02), (0.5, 0, 1, 0.15), (0.03, 0.1, 1, 0.15), (0.03, 0, 0.3, 0.03)],
)
def test_subpixel_drift_is_recovered(noise, pattern, final_gain, tolerance):
    rng = np.random.default_rng(600)
    expected = rng.uniform(-3, 3, (24, 2))
    images = render_drift(expected, 128) * np.linspace(1, final_gain, 24)[:, None, None]
    images = rng.normal(images + rng.normal(0, pattern, (128, 128)), noise)
    shifts = run_cluster(images, "--clusters 1")[1]
    assert (shifts - expected).std(axis=0).max() < tolerance


@pytest.mark.parametrize("options", ["--clusters 1", "", "--shift all"])
def test_integer_drift_keeps_the_inputs_size_and_values(options):
    expected = np.random.default_rng(601).integers(-3, 4, (24, 2))
    images = np.uint8(np.round(255 * render_drift([(0, 0), *expected], 160)))
    np.testing.assert_array_equal(run_cluster(images[1:], options)[1], expected)
    aligned = tifffile.imread("out/aligned.tif")
    assert aligned.dtype == np.uint8 and (aligned == images[0])[:, 3:-3, 3:-3].all()
    np.testing.assert_allclose(load_frames("out/aligned"), aligned / 255, atol=1e-6)
    assert load_frames("out/mean_0.png").shape == (1, 160, 160)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_stacks_keep_the_inputs_units(dtype):
    shifts = [(0, 0), (1, -2), (-2, 2), (2, 1), (-1, -1), (0, 2)]
    images = (1000 + 3000 * render_drift(shifts, 64)).astype(dtype)
    run_cluster(images, "--clusters 1")
    for name in "aligned.tif", "means.tif":
        stack = tifffile.imread(f"out/{name}")
        assert stack.dtype == dtype
        np.testing.assert_allclose(stack[0, 2:-2, 2:-2], images[0, 2:-2, 2:-2], atol=1)


def test_rotated_particles_are_clustered_and_aligned():
    rng, labels = np.random.default_rng(600), np.arange(40) % 2
    textures = ndimage.gaussian_filter(rng.normal(size=(2, 48, 48)), (0, 2, 2))
    is_inside = np.hypot(*(np.indices((48, 48)) - 23.5)) < 16
    particles = (0.4 + 0.2 * textures / textures.std()) * is_inside
    angles = rng.uniform(-180, 180, 40)
    images = [
        ndimage.shift(ndimage.rotate(particles[label], angle, reshape=False), rng.uniform(-2, 2, 2))
        for label, angle in zip(labels, angles, strict=True)
    ]
    rows, _ = run_cluster(rng.normal(images, 0.1), "--clusters 2 --rotation --shift 2")
    assert metrics.purity(labels, rows["cluster"].astype(int)) == 1
    offsets = np.exp(1j * np.radians(rows["input_degrees"] - angles))
    for label in range(2):
        errors = np.angle(offsets[labels == label] / offsets[labels == label].mean(), deg=True)
        assert np.abs(errors).mean() < 1


def test_rotation_refuses_all_shifts(capsys):
    assert main(["cluster", "images.npy", "-o", "out", "--rotation", "--shift", "all"]) == 1
    assert "--rotation needs a number" in capsys.readouterr().err
