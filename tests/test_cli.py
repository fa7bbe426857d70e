import codecs
import csv
import io
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tmgbook import GLOMO, datasets, load_frames, media, metrics
from tmgbook.cli import lab, main
from tmgbook.manifest import list_files
from tmgbook.results import layers, tables

SCENE = datasets.make_crossing(scale=0.5, colour=True, random_state=80)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    media.save_video("clip.mp4", SCENE.frames)
    return tmp_path


def read_table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_layers_writes_every_result_file(workspace, capsys):
    assert main(["layers", "clip.mp4", "-o", "a/b"]) == 0
    assert "Working at 60 x 124" in capsys.readouterr().out
    names = "background.png layer_1.png layer_2.png masks overlay.mp4 poses.csv removed.mp4"
    names += " summary.png tmgbook-files.json tracks.csv"
    assert sorted(path.name for path in (workspace / "a/b").iterdir()) == names.split()
    assert Image.open("a/b/layer_1.png").getchannel("A").getextrema() == (0, 255)
    assert np.abs(load_frames("a/b/removed.mp4")[:, :59] - SCENE.background).mean() < 0.04
    columns = [float(row["column"]) for row in read_table("a/b/poses.csv") if row["layer"] == "1"]
    assert np.std(columns - SCENE.poses[0, :, 1]) < 0.25


def warp_by_pose_row(image, row, shape):
    """Warp `image` to a frame of `shape` by a `row` of poses.csv, with the documented formula."""
    numbers = np.array([float(row[name]) for name in tables.POSES_HEADER.split(",")[4:]])
    position, angle, origin, stretch = (
        numbers[:2],
        np.radians(numbers[2]),
        numbers[3:5],
        numbers[5:],
    )
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    inverse = np.linalg.inv(rotation @ stretch.reshape(2, 2))
    mode = "nearest" if row["layer"] == "0" else "grid-constant"
    planes = [
        ndimage.affine_transform(
            plane, inverse, origin - inverse @ position, shape, order=1, mode=mode
        )
        for plane in np.moveaxis(np.array(image.convert("RGBA")) / 255, -1, 0)
    ]
    return np.dstack(planes)


def test_poses_and_images_reproduce_the_reconstruction(workspace, monkeypatch):
    models, fit = [], GLOMO.fit

    def fit_and_shear(model, frames):
        """An asymmetric stretch distinguishes the four stretch columns."""
        models.append(fit(model, frames))
        model.layers_[0].stretches[:] = [[1.2, 0.2], [-0.1, 0.9]]
        model.layers_[0].poses[:, 2] += 20

    monkeypatch.setattr(GLOMO, "fit", fit_and_shear)
    np.save("held.npy", datasets.make_handheld(count=16, colour=True, scale=0.5).frames)
    assert main(["layers", "held.npy", "-o", "out"]) == 0
    (model,), rows = models, read_table("out/poses.csv")
    camera = [(row["degrees"], row["stretch_row_row"]) for row in rows if row["layer"] == "0"]
    assert (np.ptp(np.array(camera, float), axis=0) > (0.5, 0.02)).all()

    rendered = np.zeros((*model.labels_.shape, 3))
    back_to_front = sorted(rows, key=lambda row: (row["layer"] != "0", -int(row["layer"])))
    for row in (row for row in back_to_front if row["visible"] == "1"):
        name = "background" if row["layer"] == "0" else f"layer_{row['layer']}"
        frame = rendered[int(row["frame"])]
        patch = warp_by_pose_row(Image.open(f"out/{name}.png"), row, frame.shape[:2])
        frame += patch[..., 3:] * (patch[..., :3] - frame)
    expected = model.reconstruct() / model.exposures_[:, None, None, None]
    errors = np.abs(rendered - expected)[:, np.isnan(model.screen_)]
    assert errors.mean() < 0.003 and np.quantile(errors, 0.999) < 0.03


def test_excluded_frames_are_reported_by_input_index(workspace, capsys):
    frames = SCENE.frames.copy()
    frames[[13, 14, 15, 16, 17, 29]] = 0
    np.save("dark.npy", frames)
    assert main(["layers", "dark.npy", "-o", "out", "--start", "3", "--step", "2"]) == 0
    (line,) = (x for x in capsys.readouterr().err.splitlines() if "Set aside" in x)
    assert line.startswith("tmgbook: Set aside") and line.endswith("frames 13-17, 29.")
    rows = read_table("out/poses.csv")
    excluded = [row["frame"] for row in rows if row["layer"] == row["visible"] == "0"]
    assert excluded == ["13", "15", "17", "29"]
    assert {row["visible"] for row in rows if row["frame"] in excluded} == {"0"}
    dark = load_frames("out/removed.mp4").mean(axis=(1, 2, 3)) < 0.02
    assert np.flatnonzero(dark).tolist() == [5, 6, 7, 13]


def test_poor_background_fit_warns(workspace, capsys):
    noise = np.random.default_rng(0).random((12, 8, 12))
    np.save("blots.npy", noise.repeat(6, axis=1).repeat(6, axis=2))
    assert main(["layers", "blots.npy", "-o", "out"]) == 0
    assert capsys.readouterr().err.count("may be wrong") == 1


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((100, 198, 352), "Read 100 grey frames of 198 x 352. Working at 180 x 320"),
        ((300, 198, 352), "Read 300 grey frames of 198 x 352. Working at 180 x 320"),
        ((1200, 18, 32), "Read 1200 grey frames of 18 x 32. Working at 18 x 32"),
        ((5, 24, 1200), "Working at 24 x 1200"),
        ((5, 2000, 64), "Working at 1000 x 32"),
    ],
)
def test_default_working_size(workspace, capsys, monkeypatch, shape, expected):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(GLOMO, "fit", raise_interrupt)
    np.save("long.npy", np.zeros(shape, np.uint8))
    assert main(["layers", "long.npy", "-o", "out"]) == 130
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("width", "options", "min_width", "expected"),
    [
        (1500, [], 640, [320, 640]),
        (1500, [], 9999, [320, 640]),
        (500, [], 9999, [320, 500]),
        (1500, ["--max-side", "320"], 9999, [320]),
    ],
)
def test_working_size_doubles_until_a_layer_is_found(
    workspace, capsys, monkeypatch, width, options, min_width, expected
):
    widths, fit = [], GLOMO.fit

    def fit_if_large(model, frames):
        widths.append(frames.shape[2])
        fit(model.set_params(n_objects=int(widths[-1] >= min_width)), frames)

    monkeypatch.setattr(GLOMO, "fit", fit_if_large)
    np.save("a.npy", [cv2.resize(frame, (width, width // 8)) for frame in SCENE.frames[:6]])
    assert main(["layers", "a.npy", "-o", "out", *options]) == 0 and widths == expected
    assert ("--crop" in capsys.readouterr().out) == (widths[-1] < min_width)


def test_results_never_replace_the_input(workspace, capsys):
    assert main(["layers", "clip.mp4", "-o", "out", "--stop", "4"]) == 0
    for name in "overlay.mp4", "masks":
        assert main(["layers", f"out/{name}", "-o", "out", "--force"]) == 1
        assert "would replace the input" in capsys.readouterr().err


def test_interrupt_leaves_no_files(workspace, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(layers, "summary", raise_interrupt)
    assert main(["layers", "clip.mp4", "-o", "deep/out"]) == 130
    assert [path.name for path in workspace.iterdir()] == ["clip.mp4"]


def test_cluster_recovers_colour_shapes_and_escapes_names(workspace):
    shapes = datasets.make_shapes(count=80, clutter=0.5)
    (workspace / "in").mkdir()
    for index, image in enumerate(shapes.images):
        media.save_picture(f"in/=é{index}.png", image[..., None] * (1, 0.8, 0.5))
    assert main(["cluster", "in", "-o", "out"]) == 0
    rows = read_table("out/clusters.csv")
    clusters = np.array([int(row["cluster"]) for row in rows])
    shifts = np.array([(int(row["row_shift"]), int(row["column_shift"])) for row in rows])
    assert metrics.purity(shapes.labels, clusters) > 0.9
    assert metrics.shift_recovery(shapes.shifts, shifts, clusters) > 0.9
    assert rows[10]["name"] == "'=é10.png" and load_frames("out/aligned").shape == (80, 9, 9, 3)
    assert (workspace / "out/clusters.csv").read_bytes().startswith(codecs.BOM_UTF8)


def test_cluster_with_all_shifts_recovers_cyclic_shifts(workspace, capsys):
    rng = np.random.default_rng(0)
    labels, shifts = np.arange(24) % 2, rng.integers((20, 60), size=(24, 2))
    templates = np.zeros((2, 20, 60))
    templates[:, :8, :8] = rng.random((2, 8, 8))
    images = [np.roll(templates[k], shift, (0, 1)) for k, shift in zip(labels, shifts, strict=True)]
    np.save("anywhere.npy", (images + 0.05 * rng.random((24, 20, 60))).clip(0, 1))
    assert main(["cluster", "anywhere.npy", "-o", "out", "--clusters", "2", "--shift", "all"]) == 0
    assert "Working at 20 x 60" in capsys.readouterr().out  # the default of 48 does not apply

    rows, aligned = read_table("out/clusters.csv"), load_frames("out/aligned")
    clusters = np.array([int(row["cluster"]) for row in rows])
    actual = np.array([(int(row["row_shift"]), int(row["column_shift"])) for row in rows])
    assert metrics.purity(labels, clusters) == 1
    for cluster in range(2):
        offsets = (actual - shifts)[clusters == cluster] % (20, 60)
        assert len(np.unique(offsets, axis=0)) == 1
        mean = load_frames(f"out/mean_{cluster}.png")
        assert np.abs(aligned[clusters == cluster] - mean).max() < 0.1
    assert min(float(row["probability"]) for row in rows) > 0.9


def test_cluster_reads_subdirectories_and_mixed_sizes(workspace, capsys):
    shapes = datasets.make_shapes(count=40, clutter=0)
    for index, image in enumerate(shapes.images):
        (workspace / f"in/{index % 2}").mkdir(parents=True, exist_ok=True)
        zoom = 1 if index % 4 else 3
        media.save_picture(f"in/{index % 2}/{index}.png", image.repeat(zoom, 0).repeat(zoom, 1))
    for _ in range(2):  # the second run must not read the first run's output
        assert main(["cluster", "in", "-o", "in/out", "--shift", "0", "--force"]) == 0
        output = capsys.readouterr().out
        assert "40 grey frames of 9 x 9 to 27 x 27, from 2 directories" in output
    assert "scaled to fit" in output
    rows = read_table("in/out/clusters.csv")
    order = [int(row["name"][2:-4]) for row in rows]
    assert np.abs(load_frames("in/out/aligned") - shapes.images[order].clip(0, 1)).mean() < 0.02


def test_ascii_console_accepts_non_ascii_paths(workspace, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["cluster", "clip.mp4", "-o", "été", "--stop", "3", "--shift", "0"]) == 0
    assert (workspace / "été/clusters.csv").read_bytes().startswith(b"image,")


@pytest.mark.parametrize(
    "arguments",
    [
        "layers gone.mp4 -o out",
        "layers clip.mp4",
        "layers clip.mp4 -o clip.mp4",
        "layers clip.mp4 -o out --stop 1",
        "layers clip.mp4 -o out --objects x",
        "cluster clip.mp4 -o out --clusters 99",
        "cluster clip.mp4 -o out --start 99",
        "lab clip.mp4",
        "dance",
    ],
)
def test_invalid_arguments_print_one_line(workspace, capsys, arguments):
    with pytest.raises(SystemExit) as exit_info:
        sys.exit(main(arguments.split()))
    assert exit_info.value.code and capsys.readouterr().err.count("\n") == 1
    assert not (workspace / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("cluster clip.mp4 -o out --seed -1", "--seed"),
        ("cluster clip.mp4 -o out --shift -1", "--shift"),
        ("cluster clip.mp4 -o out --shift 200", "smaller --shift"),
        ("cluster clip.mp4 -o out --clusters 99", ": --clusters=99"),
        ("layers clip.mp4 -o out --max-side 4", "--max-side"),
        ("layers clip.mp4 -o out --objects auto --start -1", "--start"),
        ("layers clip.mp4 -o clip.mp4/out", "is a file"),
        ("layers clip.mp4 -o out --crop 0 0 9 99 --max-side 40", "Raise --max-side"),
        ("layers clip.mp4 -o out --objects 2 --remove 3", "--remove must"),
        ("layers . -o .", "mixed with the images"),
    ],
)
def test_error_messages_use_option_names(workspace, capsys, arguments, expected):
    with pytest.raises(SystemExit):
        sys.exit(main(arguments.split()))
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize("name", ["n_objects.mp4", "a  max_side `stop`=1.mp4"])
def test_error_messages_leave_file_names_unchanged(workspace, capsys, name):
    (workspace / "clip.mp4").rename(name)
    assert main(["layers", name, "-o", "out", "--start", "99"]) == 1
    assert f"tmgbook: {name} has no frames between --start=99" in capsys.readouterr().err


def test_table_strings_are_quoted(tmp_path):
    tables.write_table(tmp_path / "a.csv", "image,name", [[0, "a;=1+1;.png"]])
    assert (tmp_path / "a.csv").read_bytes() == b'image,name\r\n0,"a;=1+1;.png"\r\n'


def test_lab_preserves_modified_files(tmp_path):
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    first, second, *_ = sorted(tmp_path.glob("*.ipynb"))
    first.write_text("modified")
    second.unlink()
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert first.read_text() == "modified" and second.exists()


def test_lab_copies_the_book_without_user_data(tmp_path, monkeypatch):
    book = "1.ipynb", "assignments/1.ipynb", "helpers/one.py", "replication/rules.py"
    for name in *book, "my_data/clip.mp4", "my_results/clip-layers/poses.csv":
        (file := tmp_path / "book" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    monkeypatch.setattr(lab, "BOOK", tmp_path / "book")
    assert main(["lab", str(tmp_path / "copy"), "--copy-only"]) == 0
    assert list_files(tmp_path / "copy") == [*book, "tmgbook-edition.json"]


def test_help_does_not_import_numpy():
    script = (
        "import sys, tmgbook.cli; tmgbook.cli._build_parser().format_help();"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
