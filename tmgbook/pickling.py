"""Reject a pickled estimator from another version, whose attributes may be missing or differ."""

from functools import cache
from importlib import metadata
from typing import Any

VERSION_KEY = "_tmgbook_version"
_get_version = cache(metadata.version)


class VersionedPickleMixin:
    """Stores tmgbook's version in a pickle, and checks it on loading."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {VERSION_KEY: _get_version("tmgbook")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored, current = state.pop(VERSION_KEY, "0.2.0 or earlier"), _get_version("tmgbook")
        if stored != current:
            raise ValueError(
                f"This {type(self).__name__} was pickled by tmgbook {stored}, and cannot be loaded "
                f"by {current}. Fit the model again, or install the version that saved it."
            )
        vars(self).update(state)
