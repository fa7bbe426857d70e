"""A Sphinx extension that replaces each explorer's static image with its pre-rendered states.

A notebook is executed up to its last explorer. Its other saved outputs are unchanged.
"""

import hashlib
import json
import shutil
from fnmatch import fnmatch
from html import escape
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from sphinx.util import logging

import tmgbook
from tmgbook.jupyter import EXPLORER_REPR, WIDGET_MIME_TYPE

IMAGE_DIRECTORY = "_explorers"  # relative to the site's root
EXPORT_CELL = """
def _export(model_id, directory):
    import ipywidgets, IPython, pathlib, tmgbook.show.states
    explorer = ipywidgets.widget_serialization["from_json"]("IPY_MODEL_" + model_id, None)
    manifest = tmgbook.show.states.export_states(explorer, pathlib.Path(directory))
    IPython.display.display({{"application/json": manifest}}, raw=True)
_export({model_id!r}, {directory!r})
"""
logger = logging.getLogger(__name__)


def setup(app):
    # Patterns for the names of the notebooks to run. The others keep their static images.
    app.add_config_value("explorers_in", ["*"], "env")
    app.connect("source-read", insert_states)


def insert_states(app, name, source):
    path = Path(app.env.doc2path(name))
    is_selected = any(fnmatch(path.stem, pattern) for pattern in app.config.explorers_in)
    if path.suffix != ".ipynb" or not is_selected:
        return
    notebook = nbformat.reads(source[0], as_version=4)
    outputs = [output for cell in notebook.cells for output in find_explorer_outputs(cell)]
    if not outputs:
        return
    last_index = max(
        index for index, cell in enumerate(notebook.cells) if find_explorer_outputs(cell)
    )
    sources = [cell.source for cell in notebook.cells[: last_index + 1] if cell.cell_type == "code"]
    cache = Path(app.doctreedir).parent / "explorers" / path.stem
    key = compute_cache_key(sources, Path(app.srcdir))
    manifests = load_manifests(sources, path.parent, cache, key)
    if len(manifests) != len(outputs):
        raise ValueError(f"The saved outputs of {path.name} are stale. Run make notebooks.")

    (app.outdir / IMAGE_DIRECTORY).mkdir(exist_ok=True)
    for output, manifest in zip(outputs, manifests, strict=True):
        for file in set(manifest["files"]):
            shutil.copyfile(cache / file, app.outdir / IMAGE_DIRECTORY / file)
        output.data = {
            "text/html": render_html(manifest, "../" * name.count("/") + IMAGE_DIRECTORY)
        }
    source[0] = nbformat.writes(notebook)


def find_explorer_outputs(cell):
    outputs = cell.get("outputs", [])
    return [
        output for output in outputs if output.get("data", {}).get("text/plain") == EXPLORER_REPR
    ]


def compute_cache_key(sources, root):
    """Hash the cells in `sources`, the package, and the notebooks' helpers under `root`."""
    digest = hashlib.sha256(json.dumps([EXPORT_CELL, *sources]).encode())
    for directory in Path(tmgbook.__file__).parent, root / "notebooks" / "helpers":
        for file in sorted(directory.rglob("*.*")):
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(file.read_bytes())
    return digest.hexdigest()


def load_manifests(sources, working_directory, cache, key):
    """Return `export_explorers(sources, working_directory, cache)`, cached under `key`."""
    index_path = cache / f"{key}.json"
    if not index_path.exists():
        logger.info(f"Rendering the explorers of {cache.name}")
        if cache.exists():
            shutil.rmtree(cache)
        cache.mkdir(parents=True)
        index_path.write_text(json.dumps(export_explorers(sources, working_directory, cache)))
    return json.loads(index_path.read_text())


def export_explorers(sources, working_directory, output_directory):
    """Execute `sources` in a new kernel in `working_directory`, and return explorers' manifests.

    Each explorer's states are saved in `output_directory` as soon as it is displayed.
    """
    client = NotebookClient(nbformat.v4.new_notebook(), timeout=1800, kernel_name="python3")

    def execute_cell(source):
        client.nb.cells.append(nbformat.v4.new_code_cell(source))
        return client.execute_cell(client.nb.cells[-1], len(client.nb.cells) - 1)

    manifests = []
    with client.setup_kernel(cwd=working_directory):
        for source in sources:
            for output in find_explorer_outputs(execute_cell(source)):
                model_id = output.data[WIDGET_MIME_TYPE]["model_id"]
                cell = execute_cell(
                    EXPORT_CELL.format(model_id=model_id, directory=str(output_directory))
                )
                bundles = [output.get("data", {}) for output in cell.outputs]
                manifests += [x["application/json"] for x in bundles if "application/json" in x]
    return manifests


def render_html(manifest, directory):
    """Return the first state's image, and `manifest` for site.js, with URLs under `directory`."""
    manifest = manifest | {"files": [f"{directory}/{file}" for file in manifest["files"]]}
    return (
        f'<div class="explorer" data-explorer="{escape(json.dumps(manifest))}">'
        f'<img src="{manifest["files"][0]}" alt="The image for the selected control values"></div>'
    )
