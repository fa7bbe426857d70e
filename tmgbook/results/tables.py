"""The CSV format, and the rows of poses.csv, tracks.csv and joints.csv."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.glomo import GLOMO
from tmgbook.imaging.boxes import Box, find_bounding_box, offset_box
from tmgbook.imaging.warp import build_pose_matrices, build_resize_matrix
from tmgbook.layers.joints import find_joints
from tmgbook.media.clip import Clip
from tmgbook.media.writing import create_file

POSES_HEADER = (
    "frame,layer,visible,view,row,column,degrees,origin_row,origin_column,"
    "stretch_row_row,stretch_row_column,stretch_column_row,stretch_column_column"
)
TRACKS_HEADER = "frame,seconds,layer,row,column,top,left,height,width,area"
JOINTS_HEADER = "frame,seconds,layer,parent,row,column,degrees"
MAX_HIDDEN_FRAMES = 300  # a layer has no pose row that is farther from a frame that shows it
type Row = Sequence[object]


def write_table(path: Path, header: str, rows: Iterable[Row]) -> None:
    """Write `header` and `rows` to `path`, with strings quoted and formulas escaped."""

    def escape_formula(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_STRINGS)
    writer.writerows(map(escape_formula, row) for row in rows)
    text = f"{header}\r\n{buffer.getvalue()}"
    # Excel needs a byte order mark to decode UTF-8. ASCII tables are written without one.
    with create_file(path) as file:
        file.write(text.encode("utf-8" if text.isascii() else "utf-8-sig", "backslashreplace"))


def generate_pose_rows(model: GLOMO, indices: range) -> Iterator[Row]:
    """Yield a row for each layer of `model` in each frame of `indices` that is near its track.

    Layer 0 is the background, and its view is the frame's shot.
    """
    # The polar decomposition of each camera matrix: a rotation after a symmetric stretch.
    linear = model.camera_matrices_[:, :2, :2]
    radians = np.arctan2(linear[:, 1, 0] - linear[:, 0, 1], linear[:, 0, 0] + linear[:, 1, 1])
    poses = np.column_stack([model.camera_matrices_[:, :2, 2], np.degrees(radians)])
    stretches = build_pose_matrices(np.zeros(2), poses)[:, :2, :2].mT @ linear
    visible = np.reshape([layer.visible for layer in model.layers_], (-1, len(indices)))
    has_row = ndimage.maximum_filter1d(visible, 2 * MAX_HIDDEN_FRAMES + 1, axis=1)
    for time, index in enumerate(indices):
        state = [int(time not in model.set_aside_), int(model.shot_indices_[time])]
        yield [index, 0, *state, *_round_pose(poses[time], np.zeros(2), stretches[time])]
        for label in (np.flatnonzero(has_row[:, time]) + 1).tolist():
            layer = model.layers_[label - 1]
            state = [int(layer.visible[time]), int(layer.views[time])]
            stretch = np.eye(2) if layer.stretches is None else layer.stretches[time]
            yield [index, label, *state, *_round_pose(layer.poses[time], layer.origin, stretch)]


def measure_layers(labels: np.ndarray, boxes: dict[int, Box], clip: Clip) -> Iterator[Row]:
    """Yield the columns of tracks.csv from `layer` on, for full-size `labels` within `boxes`."""
    for label, outer_box in sorted(boxes.items()):
        box = offset_box(find_bounding_box(labels[outer_box] == label), outer_box)
        if (mask := (labels[box] == label).view(np.uint8)).size:
            moments = cv2.moments(mask)
            corner = _get_crop_offset(clip) + [side.start for side in box]
            centroid = corner + np.divide([moments["m01"], moments["m10"]], moments["m00"])
            area = int(moments["m00"])
            yield [label, *_round_values(centroid), *corner.tolist(), *mask.shape, area]


def generate_joint_rows(model: GLOMO, clip: Clip, seconds: Sequence[float]) -> Iterator[Row]:
    """Yield a row for each joint of `model` in each frame of `clip`, which are at `seconds`."""
    to_full, joints = (
        build_resize_matrix(model.labels_.shape[1:], clip.sizes[0]),
        find_joints(model),
    )
    for time, index in enumerate(clip.indices):
        for joint in (joint for joint in joints if joint.visible[time]):
            labels = [0 if layer is None else layer + 1 for layer in joint.layers]
            point = to_full[:2] @ [*joint.path[time], 1] + _get_crop_offset(clip)
            degrees = (joint.degrees[time] + 180) % 360 - 180
            yield [index, seconds[time], *labels, *_round_values([*point, degrees])]


def _get_crop_offset(clip: Clip) -> np.ndarray:
    return np.zeros(2, int) if clip.crop is None else np.array(clip.crop[:2], int)


def _round_pose(pose: np.ndarray, origin: np.ndarray, stretch: np.ndarray) -> list[float]:
    """Angles and stretches get more digits, because distances multiply their error."""
    placement = [*_round_values(pose[:2]), *_round_values(pose[2:], 4), *_round_values(origin)]
    return placement + _round_values(stretch.ravel(), 6)


def _round_values(values: Iterable[float], digits: int = 3) -> list[float]:
    return [round(float(value), digits) + 0.0 for value in values]  # adding 0.0 normalises -0.0
