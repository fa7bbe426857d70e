"""Execute a notebook with source edits, or with its exercise solutions appended."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"
CHAPTERS = sorted(path.stem for path in NOTEBOOK_DIRECTORY.glob("[0-9]*.ipynb"))


def read_notebook(name):
    """Load the notebook `name`."""
    return nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4)


def extract_solutions(notebook):
    """Return the Python code blocks in the <details> elements of `notebook`."""
    markdown = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    details = "\n".join(re.findall(r"<details>.*?</details>", markdown, re.DOTALL))
    return re.findall(r"```python\n(.*?)```", details, re.DOTALL)


def run_notebook(name, edits=(), solve=False):
    """Execute the notebook `name`, followed by its solutions if `solve`.

    `edits` holds (old, new) replacements. Each old string must occur in a code cell.
    """
    notebook = read_notebook(name)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for old, new in edits:
        assert any(old in cell.source for cell in code_cells), f"{name} does not contain {old!r}"
        for cell in code_cells:
            cell.source = cell.source.replace(old, new)
    if solve:
        notebook.cells += map(nbformat.v4.new_code_cell, extract_solutions(notebook))
    return NotebookClient(notebook, timeout=600).execute(cwd=(NOTEBOOK_DIRECTORY / name).parent)
