"""No user file is lost, in an output directory or in a copy of the book."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tmgbook import datasets
from tmgbook.cli import lab, main
from tmgbook.manifest import list_files
from tmgbook.results.directory import MANIFEST_NAME, OutputDirectory

CLUSTER = "cluster images.npy -o out --shift 0"


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", datasets.make_shapes(count=10).images)


def run_command(command):
    return main(command.split())


def write_files(files, directory="out"):
    for name, text in files.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_text(text)


def read_files(directory="out"):
    return {name: Path(directory, name).read_bytes() for name in list_files(Path(directory))}


def test_force_removes_only_files_in_the_manifest():
    user_files = ["aligned/subject1/scan.nii", "aligned/00099.png", "mean_2024.png", "notes.txt"]
    write_files(dict.fromkeys(user_files, "user"))
    assert run_command(f"{CLUSTER} --clusters 3") == 0
    assert run_command(CLUSTER) == 1
    assert run_command(f"{CLUSTER} --clusters 1 --stop 5 --force") == 0
    actual = read_files()
    assert all(actual.pop(name) == b"user" for name in user_files)
    assert set(actual) == {MANIFEST_NAME, *json.loads(actual[MANIFEST_NAME])} and len(actual) == 13


@pytest.mark.parametrize("name", ["summary.png", "mean_1.png", "aligned/00003.png", "aligned"])
def test_name_conflict_is_reported_before_fitting(capsys, name):
    write_files({name: "user"})
    assert run_command(f"{CLUSTER} --force") == 1
    output = capsys.readouterr()
    assert f"{Path(name)}: it is not in the manifest" in output.err
    assert "Fitting" not in output.out
    assert read_files() == {name: b"user"}


def test_modified_result_is_backed_up(capsys):
    run_command(CLUSTER)
    write_files({"clusters.csv": "edited"})
    assert run_command(f"{CLUSTER} --force") == 0
    assert read_files("out/earlier-1") == {"clusters.csv": b"edited"}
    assert "earlier-1" in capsys.readouterr().err


def test_both_commands_can_share_a_directory():
    assert run_command(CLUSTER) == run_command("layers images.npy -o out --force") == 0
    assert run_command(f"{CLUSTER} --force") == 0
    assert set(read_files()) == {MANIFEST_NAME, *json.loads(Path("out", MANIFEST_NAME).read_text())}
    assert Path("out/poses.csv").exists() and not Path("out/earlier-1").exists()


def test_manifest_entries_outside_the_directory_are_ignored():
    digest = hashlib.sha256(Path("images.npy").read_bytes()).hexdigest()
    manifest = {"../images.npy": digest, os.path.abspath("images.npy"): digest}
    write_files({lab.MANIFEST_NAME: json.dumps(manifest)})
    assert run_command("lab out --copy-only") == 0 and Path("images.npy").exists()


@pytest.mark.parametrize("exception", [PermissionError, KeyboardInterrupt])
@pytest.mark.parametrize("failing_call", [0, 5, 17, 18, 25])
def test_failed_commit_is_rolled_back(monkeypatch, exception, failing_call):
    run_command(CLUSTER)
    before, entries, calls, rename = read_files(), sorted(os.listdir("out")), [], os.rename

    def rename_or_fail(*paths):
        calls.append(paths)
        if len(calls) == failing_call + 1:
            raise exception
        rename(*paths)

    monkeypatch.setattr(os, "rename", rename_or_fail)
    assert run_command(f"{CLUSTER} --clusters 1 --force") in (1, 130)
    assert read_files() == before and sorted(os.listdir("out")) == entries


def test_failed_rollback_loses_no_file(monkeypatch, capsys):
    run_command(CLUSTER)
    before, calls, rename = read_files(), [], os.rename

    def rename_five_times(*paths):
        calls.append(paths)
        if len(calls) > 5:
            raise PermissionError
        rename(*paths)

    monkeypatch.setattr(os, "rename", rename_five_times)
    assert run_command(f"{CLUSTER} --force") == 1 and "earlier-1" in capsys.readouterr().err
    assert {name.removeprefix("earlier-1/"): x for name, x in read_files().items()} == before


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no such signal")
def test_sighup_leaves_no_files():
    script = (
        "import signal, sys, numpy; from tmgbook.cli import main;"
        "numpy.savez_compressed = lambda *_, **__: signal.raise_signal(signal.SIGHUP);"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL); sys.exit(main())"
    )
    assert subprocess.run([sys.executable, "-c", script, *CLUSTER.split()]).returncode == 130
    assert os.listdir() == ["images.npy"]


@pytest.fixture
def install_edition(tmp_path, monkeypatch):
    """A function that installs an edition of the book, and runs `lab`."""

    def install(files):
        book = tmp_path / f"edition{len(os.listdir(tmp_path))}"
        write_files(files, book)
        monkeypatch.setattr(lab, "BOOK", book)
        assert run_command("lab out --copy-only") == 0
        return {
            name: text.decode() for name, text in read_files().items() if name != lab.MANIFEST_NAME
        }

    return install


def test_lab_skips_caches_and_checkpoints(install_edition):
    book = {"a.ipynb": "1", "helpers/a.py": "1"}
    assert (
        install_edition(book | {".ipynb_checkpoints/a.ipynb": "", "helpers/__pycache__/a.pyc": ""})
        == book
    )


def test_upgrade_replaces_only_unmodified_files(install_edition):
    install_edition(dict.fromkeys(["a", "b", "same", "dropped", "dropped_but_modified"], "1"))
    user_files = dict.fromkeys(["b", "same", "dropped_but_modified", "notes", "added"], "user")
    write_files(user_files)
    second = {"a": "2", "b": "2", "same": "1", "added": "2"}
    assert (
        install_edition(second)
        == install_edition(second)
        == user_files | {"a": "2", "b_new": "2", "added_new": "2"}
    )
    write_files({"b_new": "also modified"})
    assert "b_new2" not in install_edition(second)
    actual = install_edition(second | {"b": "3", "added": "3"})
    assert (actual["b_new"], actual["b_new2"], actual["added_new"]) == ("also modified", "3", "3")


def test_lab_preserves_results_in_its_directory():
    assert run_command(CLUSTER) == 0
    results = read_files()
    assert run_command("lab out --copy-only") == 0 and results.items() < read_files().items()


def test_lab_does_not_modify_the_book_itself(monkeypatch):
    write_files({"a": "1"})
    monkeypatch.setattr(lab, "BOOK", Path("out"))
    assert run_command("lab out --copy-only") == 0 and read_files() == {"a": b"1"}


@pytest.mark.parametrize(
    ("command", "size_limit"), [(CLUSTER, 500), ("layers images.npy -o out --objects 1", 1500)]
)
def test_failed_write_names_the_file_and_keeps_earlier_results(capsys, command, size_limit):
    resource = pytest.importorskip("resource")
    assert run_command(command) == 0
    before, limits = read_files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
    try:
        status = run_command(f"{command} --force")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    pattern = r"Cannot write \S+/out/[\w.]+: File too large. Any earlier results are intact"
    assert status == 1 and re.search(pattern, capsys.readouterr().err) and read_files() == before


def test_staging_directory_has_default_permissions():
    Path("plain").mkdir()
    with OutputDirectory(Path("out"), "", False, None).stage_files() as staging:
        assert staging.stat().st_mode == Path("plain").stat().st_mode
