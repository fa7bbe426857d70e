"""Video frames as planar YUV 4:2:0, so that only the regions in use are converted to RGB."""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import cv2
import numpy as np

from tmgbook.imaging.boxes import Box, Shape, get_full_box
from tmgbook.imaging.warp import resize_image

BT601, BT709 = (0.299, 0.587, 0.114), (0.2126, 0.7152, 0.0722)  # the weights of R, G and B in Y
FIXED_POINT_SCALE = 1024  # of the coefficients with which OpenCV transforms 8-bit pixels
type LumaWeights = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class YuvImage:
    """An 8-bit image with even sides. It can be sliced like an RGB array."""

    planes: list[np.ndarray]  # Y, then U and V at half the size
    luma_weights: LumaWeights = BT709
    is_full_range: bool = False
    dtype: ClassVar = np.dtype(np.uint8)

    @property
    def shape(self) -> Shape:
        return *self.planes[0].shape, 3

    def __getitem__(self, box: Box) -> np.ndarray:
        rows, columns = (slice(max(0, side.start // 2 - 1), side.stop // 2 + 2) for side in box)
        chroma = [cv2.resize(plane[rows, columns], None, fx=2, fy=2) for plane in self.planes[1:]]
        luma = self.planes[0][box]
        top, left = box[0].start - 2 * rows.start, box[1].start - 2 * columns.start
        return self.merge_planes(luma, *(x[top:, left:][get_full_box(luma.shape)] for x in chroma))

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self[get_full_box(self.shape)]

    def resize(self, shape: Shape) -> np.ndarray:
        """An RGB copy of (height, width) `shape`."""
        return self.merge_planes(*(resize_image(plane, shape) for plane in self.planes))

    def merge_planes(self, *planes: np.ndarray) -> np.ndarray:
        """The RGB image of Y, U and V `planes` that have one size."""
        to_rgb = _build_matrices(self.luma_weights, self.is_full_range)[1]
        return cv2.transform(cv2.merge(planes), to_rgb)

    def copy(self) -> YuvImage:
        return replace(self, planes=[plane.copy() for plane in self.planes])

    def tint(self, colour: np.ndarray, mask: np.ndarray, box: Box) -> None:
        """Average `box` of this BT.709 image with an RGB `colour`, where `mask` is set."""
        mask = np.pad(mask.view(np.uint8), [(side.start % 2, side.stop % 2) for side in box])
        for plane, level, step in zip(
            self.planes, RGB_TO_YUV @ [*colour, 1], (1, 2, 2), strict=True
        ):
            top, left = (side.start // 2 * 2 // step for side in box)
            where = mask[::step, ::step]
            target = plane[top:, left:][get_full_box(where.shape)]
            cv2.copyTo(cv2.convertScaleAbs(target, alpha=0.5, beta=level / 2), where, target)


def sample_image(image: np.ndarray | YuvImage, xy: np.ndarray) -> np.ndarray:
    """Interpolate `image` at the points `xy`, (height, width, 2). A `YuvImage` gives RGB."""
    if isinstance(image, YuvImage):
        chroma = (sample_image(plane, xy / 2 - 0.25) for plane in image.planes[1:])
        return image.merge_planes(sample_image(image.planes[0], xy), *chroma)
    return cv2.remap(image, xy, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore


def convert_to_bt709(image: np.ndarray | YuvImage) -> YuvImage:
    """The 8-bit `image` in limited-range BT.709. An odd side gains a repeated line."""
    if isinstance(image, np.ndarray):
        height, width = image.shape[:2]
        image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        luma, *chroma = cv2.split(cv2.transform(image, RGB_TO_YUV))
        return YuvImage([luma, *(cv2.resize(x, None, fx=0.5, fy=0.5) for x in chroma)])
    if image.luma_weights == BT709 and not image.is_full_range:
        return image
    to_rgb = _build_matrices(image.luma_weights, image.is_full_range)[1]
    matrix = RGB_TO_YUV @ np.vstack([to_rgb, (0, 0, 0, 1)])
    # Grey stays grey, so the new U and V do not depend on Y, and Y's offset is at their size.
    offset, *chroma = (
        cv2.addWeighted(image.planes[1], u, image.planes[2], v, constant + 128 * (index == 0))
        for index, (u, v, constant) in enumerate(matrix[:, 1:])
    )
    offset = cv2.resize(offset, None, fx=2, fy=2)
    return YuvImage([cv2.addWeighted(image.planes[0], matrix[0, 0], offset, 1, -128), *chroma])


@cache
def _build_matrices(weights: LumaWeights, is_full_range: bool) -> tuple[np.ndarray, np.ndarray]:
    """The 3 x 4 matrices from RGB to YUV, and back. Both map grey exactly to grey."""
    differences = (np.eye(3) - weights)[[2, 0]]  # B - Y and R - Y
    linear = np.vstack([weights, differences / (2 * differences.max(axis=1, keepdims=True))])
    linear *= 1 if is_full_range else np.c_[[219, 224, 224]] / 255
    black = np.array([0 if is_full_range else 16, 128, 128])
    inverse = np.round(np.linalg.inv(linear) * FIXED_POINT_SCALE) / FIXED_POINT_SCALE
    return np.column_stack([linear, black]), np.column_stack([inverse, -inverse @ black])


RGB_TO_YUV = _build_matrices(BT709, False)[0]  # its last column is black
