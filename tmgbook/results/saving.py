"""`save_results`: write the same files as the commands, from Python."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from tmgbook.checks import validate_images
from tmgbook.glomo import GLOMO
from tmgbook.media import open_source
from tmgbook.media.arrays import open_stack
from tmgbook.media.clip import read_clip
from tmgbook.media.source import FrameSource
from tmgbook.mixture.tmg import TMG
from tmgbook.results import clusters, layers
from tmgbook.results.directory import OutputDirectory
from tmgbook.results.fingerprint import check_same_frames


def save_results(
    model: GLOMO | TMG,
    data: str | PathLike | ArrayLike,
    folder: str | PathLike,
    *,
    remove: Collection[int] | None = None,
    force: bool = False,
    **options: Any,
) -> None:
    """Save the files of `tmgbook layers` for a fitted GLOMO, or of `tmgbook cluster` for a TMG.

    Args:
        model: the fitted model. It is not fitted again.
        data: the file or directory that its frames were loaded from, or an array of frames. Masks,
            videos and tracks have the resolution of `data`, so prefer the original file.
        folder: the output directory. It is created if it does not exist.
        remove: the numbers of the layers, from 1, to remove in `removed.mp4`. None means all.
        force: whether to replace earlier results.
        options: the arguments that `load_frames` was given. `max_side` and `grey` are optional.
    """
    if not isinstance(model, GLOMO | TMG):
        raise ValueError(f"model must be a fitted GLOMO or TMG; got {type(model).__name__}.")
    check_is_fitted(model)
    if isinstance(model, GLOMO):
        layers.check_remove(remove, len(model.layers_))
        pattern, names = layers.FILE_PATTERN, layers.list_layer_files(model.rotation)
        shape = (*model.labels_.shape[1:], *model.background_.shape[2:])
    elif remove is None:
        pattern, names = clusters.FILE_PATTERN, clusters.list_cluster_files()
        shape = model.noise_variance_.shape
    else:
        raise ValueError("remove applies only to a GLOMO. Omit it for a TMG.")

    path = Path(data) if isinstance(data, str | PathLike) else None
    output = OutputDirectory(Path(folder), pattern, force, path)
    output.check_names(names)
    frame_axis, gather = options.pop("frame_axis", None), options.get("gather", False)
    source = open_source(path, frame_axis, gather) if path else _open_array(data)
    cache_directory = output.cache_directory if isinstance(model, GLOMO) else None
    options = {"max_side": max(shape[:2]), "grey": len(shape) == 2, **options}
    clip = read_clip(source, **options, cache_directory=cache_directory)
    frames = clip.frames
    expected = (len(model.labels_ if isinstance(model, GLOMO) else frames), *shape)
    if frames.shape not in (expected, expected[:3]):  # grey may be fitted as three equal channels
        raise ValueError(
            f"The model needs frames of shape {expected}, but {source.name} gives "
            f"{frames.shape}. Pass the options that load_frames was given."
        )
    if isinstance(model, GLOMO):
        check_same_frames(model, clip)
        if len(set(clip.sizes)) > 1:  # a video can have only one size
            clip = read_clip(_open_array(frames[:]), cache_directory=cache_directory)
    elif frames.shape != expected:
        clip = replace(clip, frames=frames[..., None].repeat(3, axis=3))
    with output.stage_files() as staging:
        if isinstance(model, GLOMO):
            layers.write_layers(staging, model, clip, remove)
        else:
            clusters.write_clusters(staging, model, clip)


def _open_array(data: Any) -> FrameSource:
    stack = data if isinstance(data, np.ndarray) else validate_images(data)
    validate_images(stack[:1])  # validates the shape and dtype without copying the whole stack
    return replace(open_stack(stack, "the array"), is_normalized=True)
