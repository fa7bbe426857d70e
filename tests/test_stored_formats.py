"""Files that earlier releases wrote still open as documented, and no later run loses them.

`fixtures/create_archive.py` made the archives.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tmgbook import load_frames
from tmgbook.cli import lab, main
from tmgbook.manifest import list_files

FIXTURES = Path(__file__).parent / "fixtures"
COMMANDS = {
    "layers": "layers clip.npy --objects 2",
    "cluster": "cluster images.npy --clusters 2 --shift 1",
}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def extract_archive(version):
    shutil.unpack_archive(FIXTURES / f"format_{version}.zip")


def run_command(name, options):
    return main(f"{COMMANDS[name]} {options}".split())


def read_files(directory):
    return {name: Path(directory, name).read_bytes() for name in list_files(Path(directory))}


def read_table(path):
    return np.genfromtxt(path, delimiter=",", names=True, encoding="utf-8-sig")


def locate_cutouts(directory):
    """The centroids (frames, layers, 2) of the cut-outs, by the documented pose formula."""
    poses, centroids = read_table(f"{directory}/poses.csv"), []
    for pose in poses[poses["layer"] > 0]:
        alpha = np.array(Image.open(f"{directory}/layer_{pose['layer']:.0f}.png").getchannel("A"))
        point = np.argwhere(alpha > 127).mean(axis=0) - (pose["origin_row"], pose["origin_column"])
        if stretch := [pose[name] for name in poses.dtype.names if name.startswith("stretch")]:
            point = np.reshape(stretch, (2, 2)) @ point
        cos, sin = np.cos(np.radians(pose["degrees"])), np.sin(np.radians(pose["degrees"]))
        centroids.append(
            np.array([[cos, -sin], [sin, cos]]) @ point + (pose["row"], pose["column"])
        )
    return np.reshape(centroids, (8, 2, 2))


@pytest.mark.parametrize("version", [1, 2])
def test_stored_layers_open_and_keep_their_columns(version):
    extract_archive(version)
    assert load_frames("layers/background.png").shape == (1, 35, 74)
    for name in "overlay", "removed":
        assert load_frames(f"layers/{name}.mp4").shape[:3] == (8, 36, 74)
    assert run_command("layers", "-o current") == 0
    stored, current = read_table("layers/poses.csv"), read_table("current/poses.csv")
    assert current.dtype.names[: len(stored.dtype.names)] == stored.dtype.names
    assert stored[["frame", "layer"]].tolist() == current[["frame", "layer"]].tolist()
    assert set(read_files("layers")) <= set(read_files("current"))
    # The same formula puts an object at the same position, whichever release wrote the files.
    stored, current = (locate_cutouts(name)[0] for name in ("layers", "current"))
    assert np.linalg.norm(stored[:, None] - current, axis=2).min(axis=1).max() < 3


def test_stored_masks_are_palette_images_of_layer_numbers():
    extract_archive(2)
    masks = [Image.open(f"layers/masks/{index:05}.png") for index in range(8)]
    assert {mask.mode for mask in masks} == {"P"} and np.unique(masks).tolist() == [0, 1, 2]
    centroids = [np.argwhere(np.array(masks[0]) == label).mean(axis=0) for label in (1, 2)]
    np.testing.assert_allclose(centroids, locate_cutouts("layers")[0], atol=3)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_clusters_open_and_keep_their_columns_and_arrays(version):
    extract_archive(version)
    assert run_command("cluster", "-o current") == 0
    stored, current = read_table("cluster/clusters.csv"), read_table("current/clusters.csv")
    assert current.dtype.names[: len(stored.dtype.names)] == stored.dtype.names
    assert stored["image"].tolist() == current["image"].tolist() == list(range(6))
    assert set(read_files("cluster")) <= set(read_files("current"))
    assert load_frames("cluster/aligned").shape == (6, 9, 9)
    with np.load("cluster/parameters.npz") as old, np.load("current/parameters.npz") as new:
        assert all(new[name].shape == old[name].shape for name in old)
        for directory, arrays in ("cluster", old), ("current", new):
            expected = arrays["means"][:1, 1:-1, 1:-1].clip(0, 1)
            np.testing.assert_allclose(load_frames(f"{directory}/mean_0.png"), expected, atol=0.003)


@pytest.mark.parametrize(("name", "table"), [("layers", "poses.csv"), ("cluster", "clusters.csv")])
def test_force_replaces_format_2_results_and_backs_up_modified_ones(name, table):
    extract_archive(2)
    Path(name, table).write_text("modified")
    Path(name, "notes.txt").write_text("user")
    before = read_files(name)
    assert run_command(name, f"-o {name}") == 1 and read_files(name) == before
    assert run_command(name, f"-o {name} --stop 4 --force") == 0
    files = read_files(name)
    assert files.pop(f"earlier-1/{table}") == b"modified" and files.pop("notes.txt") == b"user"
    assert json.loads(files.pop("tmgbook-files.json")).keys() == files.keys()
    assert not any(file.endswith("00005.png") for file in files)


def test_user_tracks_file_in_a_format_2_directory_is_not_overwritten(capsys):
    extract_archive(2)
    Path("layers/tracks.csv").write_text("user")
    before = read_files("layers")
    assert run_command("layers", "-o layers --force") == 1 and read_files("layers") == before
    assert "tracks.csv: it is not in the manifest" in capsys.readouterr().err


@pytest.mark.parametrize("force", ["", "--force"])
@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("directory", COMMANDS)
def test_format_1_results_are_never_overwritten(capsys, directory, name, force):
    extract_archive(1)
    before = read_files(directory)
    assert run_command(name, f"-o {directory} {force}") == 1 and read_files(directory) == before
    error = capsys.readouterr().err
    assert "not in the manifest" in error and "Choose another output directory" in error


@pytest.mark.parametrize("version", [1, 2])
def test_lab_never_overwrites_notebooks_that_its_manifest_does_not_match(monkeypatch, version):
    extract_archive(version)
    Path("book/01_first.ipynb").write_text("modified")
    monkeypatch.setattr(lab, "BOOK", Path("edition"))
    lab.BOOK.mkdir()
    for name in "01_first.ipynb", "02_second.ipynb":
        (lab.BOOK / name).write_text("new edition")
    expected = {"01_first.ipynb": b"modified", "01_first_new.ipynb": b"new edition"}
    if version == 1:  # it has no manifest, so every file is the user's
        expected |= {"02_second.ipynb": b"old edition", "02_second_new.ipynb": b"new edition"}
    else:
        expected |= {"02_second.ipynb": b"new edition"}
    for _ in range(2):
        assert main(["lab", "book", "--copy-only"]) == 0
        files = read_files("book")
        assert files.pop(lab.MANIFEST_NAME) and files == expected
