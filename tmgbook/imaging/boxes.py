"""Axis-aligned boxes, held as a pair of slices so that `image[box]` is the crop."""

import cv2
import numpy as np

type Box = tuple[slice, slice]
type Shape = tuple[int, ...]


def get_full_box(shape: Shape) -> Box:
    """The box that covers an image of `shape`."""
    return slice(0, shape[0]), slice(0, shape[1])


def find_bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """The bounding box of a boolean `mask`, padded by `margin` pixels and clipped to the mask."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return pad_box((slice(top, top + height), slice(left, left + width)), margin, mask.shape)


def pad_box(box: Box, margin: int, shape: Shape | None = None) -> Box:
    """`box` padded by `margin` pixels, and clipped to an image of `shape` if that is given."""
    rows, columns = (slice(side.start - margin, side.stop + margin) for side in box)
    if shape is None:
        return rows, columns
    top, left = max(rows.start, 0), max(columns.start, 0)
    return slice(top, min(rows.stop, shape[0])), slice(left, min(columns.stop, shape[1]))


def union_boxes(*boxes: Box) -> Box:
    """The smallest box that contains all the non-empty `boxes`."""
    filled = [box for box in boxes if all(side.start < side.stop for side in box)] or [boxes[0]]
    rows, columns = (
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*filled, strict=True)
    )
    return rows, columns


def copy_to_box(patch: np.ndarray, source: Box, target: Box) -> np.ndarray:
    """The crop `target` of an image that holds `patch` in `source`, and is 0 elsewhere."""
    result = np.zeros([side.stop - side.start for side in target], np.float32)
    source_index, target_index = [], []
    for old, new in zip(source, target, strict=True):
        start = max(old.start, new.start)
        stop = max(start, min(old.stop, new.stop))
        source_index.append(slice(start - old.start, stop - old.start))
        target_index.append(slice(start - new.start, stop - new.start))
    result[*target_index] = patch[*source_index]
    return result


def offset_box(inner: Box, outer: Box) -> Box:
    """The box of `image[outer][inner]` in `image`."""
    rows, columns = (
        slice(parent.start + side.start, parent.start + side.stop)
        for parent, side in zip(outer, inner, strict=True)
    )
    return rows, columns
