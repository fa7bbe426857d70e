"""Run the named notebooks, or all but the assignments, and save their outputs."""

import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tmgbook.jupyter import strip_widget_references

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def refresh(path: Path) -> None:
    """Execute the notebook at `path`, and overwrite it with the outputs."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, record_timing=False, store_widget_state=False)
    client.execute(cwd=path.parent)
    strip_widget_references(notebook)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    os.environ["TQDM_DISABLE"] = "1"
    default_paths = sorted(NOTEBOOKS.glob("*.ipynb")) + sorted(
        NOTEBOOKS.glob("replication/*.ipynb")
    )
    for path in [Path(name) for name in sys.argv[1:]] or default_paths:
        start_time = time.perf_counter()
        refresh(path)
        seconds, megabytes = time.perf_counter() - start_time, path.stat().st_size / 1e6
        print(f"{path.name}: {seconds:.0f} s, {megabytes:.2f} MB", flush=True)
