"""Manifests: JSON files that map the relative path of each file that tmgbook wrote to its SHA-256.

A file that is not in its directory's manifest is the user's, and is never overwritten or deleted.
"""

import hashlib
import json
from pathlib import Path

type Manifest = dict[str, str | None]


def compute_digest(path: Path) -> str | None:
    """The SHA-256 of `path`, or None if it is missing or a symlink, which tmgbook never writes."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(path: Path) -> Manifest:
    """The entries of `path` that lie within its directory. Empty if it is missing or invalid."""
    try:
        manifest = dict(json.loads(path.read_bytes()))
        names = [name for name in manifest if not Path(name).anchor]
    except FileNotFoundError, ValueError, TypeError:
        return {}
    return {name: str(manifest[name]) for name in names if ".." not in Path(name).parts}


def encode_manifest(manifest: Manifest) -> bytes:
    """`manifest` as the contents of its file."""
    return json.dumps(manifest, indent=0, sort_keys=True).encode()


def list_files(directory: Path) -> list[str]:
    """The sorted POSIX paths of all files under `directory`, relative to it."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(file.relative_to(directory).as_posix() for file in files)
