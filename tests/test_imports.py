"""The direction of imports. The contracts are in pyproject.toml."""

import graphlib
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]


def run_import_linter(directory, *arguments):
    """Check the copy of the package in `directory` against the contracts."""
    program = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    command = [sys.executable, "-c", program, "--no-cache", *arguments, ROOT / "pyproject.toml"]
    return subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8")


def test_all_contracts_are_kept():
    result = run_import_linter(ROOT)
    assert result.returncode == 0, result.stdout + result.stderr


def test_module_graph_is_acyclic():
    """The `cycles` contract compares siblings, so it misses a cycle through an `__init__`."""
    graph = grimp.build_graph("tmgbook", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which lists the cycle


@pytest.mark.parametrize(
    "contract, path, statement",
    [
        ("packages", "layers/greedy.py", "from tmgbook.scene import config"),
        ("packages", "layers/greedy.py", "lazy import tmgbook.glomo"),
        ("packages", "layers/greedy.py", "from tmgbook import GLOMO"),
        ("stages", "scene/foreground/camera.py", "lazy from tmgbook.scene.objects import track"),
        ("mixture", "mixture/em.py", "def search():\n    from tmgbook.mixture.search import prior"),
        ("cycles", "imaging/boxes.py", "from tmgbook.imaging import filters"),
    ],
)
def test_a_forbidden_import_breaks_its_contract(contract, path, statement, tmp_path):
    ignore = shutil.ignore_patterns("__pycache__", "*.npz")
    package = shutil.copytree(ROOT / "tmgbook", tmp_path / "tmgbook", ignore=ignore)
    with open(package / path, "a", encoding="utf-8") as file:
        print(statement, file=file)
    result = run_import_linter(tmp_path, "--contract", contract)
    assert result.returncode == 1 and "1 broken" in result.stdout, result.stdout + result.stderr
