"""Write the result files of a TMG."""

from collections.abc import Iterable, Iterator
from math import ceil, prod
from pathlib import Path

import numpy as np
import tifffile

from tmgbook.imaging.boxes import Shape
from tmgbook.media import save_picture
from tmgbook.media.clip import Clip, read_clip
from tmgbook.media.writing import create_file
from tmgbook.mixture.tmg import TMG
from tmgbook.results.display import DisplayRange
from tmgbook.results.registration import Registration
from tmgbook.results.tables import write_table
from tmgbook.show import canvas
from tmgbook.show.mixtures import central

FILE_PATTERN = (
    r"(summary|(mean|variance)_\d+|aligned/\d+)\.png|(aligned|means)\.tif"
    r"|clusters\.csv|parameters\.npz"
)
ALIGNED_NAME = "aligned/{:05}.png"
# By the length of a pose: the index of a user-supplied matrix, a shift, or an affine map.
POSE_HEADERS = {
    1: "transformation",
    2: "row_shift,column_shift",
    5: "row_shift,column_shift,degrees,scale,shear",
}
INPUT_HEADERS = "input_row_shift", "input_column_shift", "input_degrees"
PARAMETER_NAMES = "weights", "means", "variances", "noise_variance", "fixed_pattern"


def list_cluster_files(n_clusters: int = 0, indices: Iterable[int] = ()) -> list[str]:
    """The file names for `n_clusters` clusters of the input images `indices`."""
    maps = (f"{name}_{k}.png" for name in ("mean", "variance") for k in range(n_clusters))
    aligned = map(ALIGNED_NAME.format, indices)
    stacks = "aligned.tif", "means.tif"
    return ["summary.png", "clusters.csv", "parameters.npz", *stacks, *maps, *aligned]


def write_clusters(directory: Path, model: TMG, clip: Clip) -> None:
    """Write the results of `model` for the images of `clip` to `directory`."""
    images, poses = clip.frames, model.poses(clip.frames)
    clusters, maps = model.predict(images), [model.means_, model.variances_, model.align(images)]
    # Only shifts and rotations are cropped: other sets may have a finer latent image.
    n_axes, set_poses = poses.shape[1], model.transforms_.poses
    is_rigid = n_axes == 2 or (n_axes == 5 and (set_poses[:, 3:] == (1, 0)).all())
    means, variances, aligned = [central(x, model) for x in maps] if is_rigid else maps

    scales = np.divide(clip.sizes, images.shape[1:3]).max(axis=1, keepdims=True)
    input_poses, full_means, full_aligned = poses[:, :2] * scales, means, iter(aligned)
    if is_rigid and len(set(clip.sizes)) == 1:
        selection = clip.selection.start, clip.selection.stop, clip.selection.step
        grey = images.ndim == 3
        clip = read_clip(clip.source, *selection, clip.crop, grey=grey, cache_directory=directory)
        registration, input_poses = _register_clip(model, clip, clusters, poses)
        full_means = registration.compute_means(input_poses, means)
        if n_axes == 2 and clip.frames.shape == images.shape:
            full_means = means  # the model's own are at this size already
        full_aligned = registration.generate_aligned(input_poses, full_means)

    display = DisplayRange.from_clip(clip)
    for cluster, (mean, variance) in enumerate(zip(full_means, variances, strict=True)):
        display.save_picture(directory / f"mean_{cluster}.png", mean)
        save_picture(directory / f"variance_{cluster}.png", variance / variances.max())
    _write_stack(directory / "means.tif", iter(full_means), full_means.shape, clip)

    def save_aligned(index: int, image: np.ndarray) -> np.ndarray:
        display.save_picture(directory / ALIGNED_NAME.format(index), image)
        return image

    (directory / "aligned").mkdir()
    saved, shape = map(save_aligned, clip.indices, full_aligned, strict=True), full_means.shape[1:]
    _write_stack(directory / "aligned.tif", saved, (len(images), *shape), clip)
    arrays = {name: getattr(model, f"{name}_") for name in PARAMETER_NAMES}
    with create_file(directory / "parameters.npz") as file:
        np.savez_compressed(file, **arrays, levels=[display.black, display.white])

    names = clip.source.file_names[clip.selection] or [""] * len(images)
    probabilities = model.held_out_proba(images)[np.arange(len(images)), clusters].round(4)
    columns = [clip.indices, names, clusters.tolist(), probabilities.tolist(), *poses.T.tolist()]
    header = f"image,name,cluster,probability,{POSE_HEADERS[n_axes]}"
    n_refined = {1: 0, 2: 2, 5: input_poses.shape[1]}[n_axes]
    columns += (input_poses.T[:n_refined].round(3) + 0.0).tolist()  # 0.0 normalises -0.0
    header = ",".join([header, *INPUT_HEADERS[:n_refined]])
    write_table(directory / "clusters.csv", header, zip(*columns, strict=True))
    means, aligned = display.normalize_image(means), display.normalize_image(aligned)
    picture = _draw_summary(means, variances, aligned, clusters)
    save_picture(directory / "summary.png", np.asarray(picture.image))


def _register_clip(
    model: TMG, clip: Clip, clusters: np.ndarray, poses: np.ndarray
) -> tuple[Registration, np.ndarray]:
    """Refine the `poses` of `model` on the full-size `clip`. They are (row, column, degrees)."""
    shape, rotation = clip.frames.shape[1:3], poses.shape[1] > 2
    scales = np.divide(shape, model.noise_variance_.shape[:2])
    initial = np.c_[poses[:, :2] * scales, poses[:, 2] if rotation else np.zeros(len(poses))]
    radius, cyclic = ceil(2 * (scales.max() - 1)), model.transforms_.wrap
    registration = Registration(clip.frames, clusters, radius, rotation, cyclic)
    if len(model.transforms_) == 1 or min(shape) == 1:  # a gradient needs two pixels
        return registration, initial
    return registration, registration.refine_poses(initial, bool(model.fixed_pattern_.any()))


def _get_value_range(clip: Clip) -> tuple[float, float]:
    return (0, 1) if clip.source.is_normalized else clip.source.value_range


def _write_stack(path: Path, images: Iterator[np.ndarray], shape: Shape, clip: Clip) -> None:
    """Write `images`, in the model's units, as one TIFF of `shape` in the input's units."""
    dtype = np.result_type(*clip.dtypes)
    black, white = (0, np.iinfo(dtype).max) if dtype.kind == "u" else _get_value_range(clip)

    def restore_units(image: np.ndarray) -> np.ndarray:
        values = black + image * float(white - black)
        return (values.round().clip(black, white) if dtype.kind == "u" else values).astype(dtype)

    photometric = "rgb" if len(shape) == 4 else "minisblack"
    bigtiff = prod(shape) * dtype.itemsize > 2**31
    with create_file(path) as file, tifffile.TiffWriter(file, bigtiff=bigtiff) as writer:
        writer.write(map(restore_units, images), shape=shape, dtype=dtype, photometric=photometric)


def _draw_summary(
    means: np.ndarray, variances: np.ndarray, aligned: np.ndarray, clusters: np.ndarray
) -> canvas.Picture:
    zoom, rows = 80 / max(means.shape[1:3]), []
    deviations = np.sqrt(variances) / np.sqrt(variances.max())
    for cluster, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        members = aligned[clusters == cluster]
        images = mean, deviation, *members[:: len(members) // 8 + 1]
        tiles = [canvas.tile(image, zoom=zoom) for image in images]
        title = f"cluster {cluster}: mean, spread, and some of its {len(members)} aligned images"
        rows.append(canvas.titled(canvas.row(*tiles, gap=4), title))
    return canvas.column(*rows)
