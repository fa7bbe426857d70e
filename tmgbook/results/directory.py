"""Write results to a directory atomically, and replace only the files in its manifest."""

import os
import re
import secrets
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from tmgbook.errors import ParameterError
from tmgbook.manifest import compute_digest, encode_manifest, list_files, read_manifest
from tmgbook.media.writing import create_file

MANIFEST_NAME = "tmgbook-files.json"
STAGING_PREFIX = "tmgbook-unfinished-"  # not hidden, because a killed process cannot remove it
INTACT_NOTE = "Any earlier results are intact"
HINT = "Choose another output directory"


class OutputDirectory:
    """The directory `path`, for results whose file names match the regular expression `pattern`.

    `force` allows earlier results to be replaced. `input_path` is never replaced.
    """

    def __init__(self, path: Path, pattern: str, force: bool, input_path: Path | None) -> None:
        self.path, self.pattern, self.force = path.expanduser().resolve(), pattern, force
        self.input_path = input_path and input_path.expanduser().resolve()
        ancestor = next(parent for parent in [self.path, *self.path.parents] if parent.exists())
        if not ancestor.is_dir():
            raise ValueError(f"{ancestor} is a file. {HINT}.")
        if self.path == self.input_path:
            raise ValueError(f"The results would be mixed with the images in {input_path}. {HINT}.")
        if not os.access(ancestor, os.W_OK):
            raise PermissionError(f"{ancestor} is not writable. {HINT}.")
        self.cache_directory = ancestor  # the system's temporary directory may be held in memory

    def check_names(self, names: Iterable[str]) -> list[str]:
        """Raise ValueError unless `names` can be written. Return the results that they replace."""
        replaced = sorted(
            name
            for name in read_manifest(self.path / MANIFEST_NAME)
            if re.fullmatch(self.pattern, name) and (self.path / name).is_file()
        )
        for name in sorted({*names, *replaced}):
            file = self.path / name
            if self.input_path in (file.resolve(), file.parent.resolve()):
                raise ValueError(f"The results would replace the input, {self.input_path}. {HINT}.")
            if "/" in name and os.path.lexists(file.parent) and not file.parent.is_dir():
                raise self._build_conflict_error(file.parent)
            if os.path.lexists(file) and name not in replaced:
                raise self._build_conflict_error(file)
        if replaced and not self.force:
            raise ParameterError(
                t"{self.path} contains earlier results. {HINT}, or use `force=True`."
            )
        return replaced

    @contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield a staging directory, whose files become the results unless the block raises."""
        created = [parent for parent in [self.path, *self.path.parents] if not parent.exists()]
        # Not a TemporaryDirectory, whose owner-only ACL the results would inherit on Windows.
        staging = self.path / f"{STAGING_PREFIX}{secrets.token_hex(4)}"
        try:
            staging.mkdir(parents=True)
            yield staging
            self._commit_files(staging)
        except OSError as error:
            if not Path(error.filename or "").is_relative_to(staging):
                raise
            path = self.path / Path(error.filename).relative_to(staging)
            raise OSError(f"Cannot write {path}: {error.strerror}. {INTACT_NOTE}.") from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            _remove_empty_directories(created)

    def _commit_files(self, staging: Path) -> None:
        new_names, manifest = list_files(staging), read_manifest(self.path / MANIFEST_NAME)
        old_names = self.check_names(new_names)
        unmodified = [x for x in old_names if compute_digest(self.path / x) == manifest[x]]
        retained = {name: digest for name, digest in manifest.items() if name not in old_names}
        written = {name: compute_digest(staging / name) for name in new_names}
        with create_file(staging / MANIFEST_NAME) as file:
            file.write(encode_manifest(retained | written))
        if os.path.lexists(self.path / MANIFEST_NAME):
            old_names.append(MANIFEST_NAME)
        if manifest:  # one that could not be parsed is backed up
            unmodified.append(MANIFEST_NAME)

        # The backup is outside the staging directory, so that cleaning up cannot delete it.
        candidates = (self.path / f"earlier-{number}" for number in count(1))
        backup = next(path for path in candidates if not os.path.lexists(path))
        moves = [(self.path / name, backup / name) for name in old_names]
        moves += [(staging / name, self.path / name) for name in [MANIFEST_NAME, *new_names]]
        _move_atomically(moves)

        for name in unmodified:
            (backup / name).unlink()
        _remove_empty_directories({backup, *((backup / name).parent for name in old_names)})
        if backup.exists():
            warnings.warn(f"Modified earlier results were moved to {backup}.", stacklevel=1)

    def _build_conflict_error(self, path: Path) -> ValueError:
        return ValueError(
            f"Cannot overwrite {path}: it is not in the manifest of {self.path}, so it is your "
            f"own file or a result of tmgbook 0.1.0. {HINT}, or move the file."
        )


def _move_atomically(moves: list[tuple[Path, Path]]) -> None:
    """Apply every (source, target) rename, or roll them back after an error or an interrupt."""
    created = {parent for _, target in moves for parent in target.parents if not parent.exists()}
    started = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            source.rename(target)
    except BaseException as error:
        state = "Nothing changed"
        for source, target in reversed(started):
            try:
                if not os.path.lexists(source):
                    target.rename(source)
            except OSError:
                state = f"The rollback failed too, so some files are now in {target.parent}"
        _remove_empty_directories(created)
        if not isinstance(error, OSError):
            raise
        raise OSError(
            f"Cannot move the results into the output directory: {error}. {state}. Close any "
            "program that has one of the files open, and try again."
        ) from None


def _remove_empty_directories(directories: Iterable[Path]) -> None:
    for directory in sorted(directories, reverse=True):  # children before their parents
        with suppress(OSError):
            directory.rmdir()
