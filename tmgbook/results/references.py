"""Select the frames that show the background behind a hole, and draw them in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import batched

import cv2
import numpy as np

from tmgbook.glomo import GLOMO
from tmgbook.imaging.boxes import Box, find_bounding_box, offset_box
from tmgbook.imaging.warp import build_resize_matrix, warp_image
from tmgbook.media.yuv import RGB_TO_YUV, YuvImage
from tmgbook.results.masks import Patch, dilate_mask

GROUP_SIZE = 12  # keyframes that are compared at once. Those farther in time are tried after them.
MAX_EXPOSURE_RATIO = 1.5  # a keyframe beyond it is noisy or clipped, so it is tried last
MIN_COVERAGE_RATIO = 0.6  # the nearest keyframe with this fraction of the best coverage is used
# In working pixels.
MAX_UNFILLED_AREA = 3  # no further keyframe is used for so small a remainder
OVERLAP_WIDTH = 4  # by which a keyframe extends under those that were selected before it


def list_keyframes(model: GLOMO, stride: int, index: int) -> list[int]:
    """Frames at multiples of `stride` in the shot of frame `index`, nearest first.

    They get sparser with distance, so their number is logarithmic in the shot's length.
    """
    indices = np.setdiff1d(np.arange(0, len(model.labels_), stride), model.set_aside_)
    indices = indices[model.shot_indices_[indices] == model.shot_indices_[index]]
    ranks = np.arange(1, len(indices) + 1)
    ranges = GROUP_SIZE * (ranks & -ranks)  # the largest power of 2 that divides the rank
    indices = indices[np.abs(ranks - np.searchsorted(indices, index)) <= ranges]
    log_ratios = np.log(model.exposures_[indices] / model.exposures_[index])
    is_mismatched = np.abs(log_ratios) > np.log(MAX_EXPOSURE_RATIO)
    return indices[np.lexsort([np.abs(indices - index), is_mismatched])].tolist()


@dataclass(frozen=True)
class References:
    """The frames `indices`, from which holes in frame `target_index` of `model` may be filled."""

    model: GLOMO
    target_index: int
    indices: list[int]
    get_image: Callable[[int], YuvImage]
    get_visibility: Callable[[int], np.ndarray]  # of the background, from 0 to 255, at working size
    is_cubic: bool = False  # sharper than bilinear interpolation, but five times slower

    def draw(self, fills: list[np.ndarray], patches: list[Patch], hole: np.ndarray) -> None:
        """Draw the background of `hole` on `fills`: the `patches` of the planes Y, U and V."""
        for index, alpha in reversed(list(self._cover_hole(hole, patches[0].box))):
            box = find_bounding_box(alpha > 0, 1)
            for channel, (fill, patch) in enumerate(zip(fills, patches, strict=True)):
                subpatch = replace(patch, box=offset_box(box, patch.box))
                rows, columns = (slice(-side.start, 0) for side in patch.full_box)
                target = fill[offset_box(subpatch.full_box, (rows, columns))]
                warped = self._warp_plane(index, channel, subpatch)
                blend_planes(warped, target, subpatch.upsample(alpha[box]))

    def _warp_plane(self, index: int, channel: int, patch: Patch) -> np.ndarray:
        """A plane of frame `index`, with the camera and the exposure of the target's `patch`."""
        scaling = build_resize_matrix(patch.shape, patch.full_shape)
        matrix = scaling @ self._get_matrix(index) @ np.linalg.inv(scaling)
        plane, border = self.get_image(index).planes[channel], cv2.BORDER_REPLICATE
        warped = warp_image(plane, matrix, patch.full_box, border=border, cubic=self.is_cubic)
        gain = float(self.model.exposures_[self.target_index] / self.model.exposures_[index])
        return cv2.addWeighted(warped, gain, warped, 0, (1 - gain) * RGB_TO_YUV[channel, 3])

    def _cover_hole(self, hole: np.ndarray, box: Box) -> Iterator[tuple[int, np.ndarray]]:
        """Yield a greedy cover of `hole`, which is in `box`, as (index, alpha), front to back."""
        unfilled = hole.copy()
        for indices in batched(self.indices, GROUP_SIZE, strict=False):
            if np.count_nonzero(unfilled) <= MAX_UNFILLED_AREA:
                return
            alphas = [warp_image(self.get_visibility(x), self._get_matrix(x), box) for x in indices]
            is_visible = np.array(alphas) > 252
            while True:
                areas = np.array([np.count_nonzero(mask) for mask in is_visible & unfilled])
                if areas.max() <= MAX_UNFILLED_AREA:
                    break
                nearest = int(np.argmax(areas >= MIN_COVERAGE_RATIO * areas.max()))
                yield indices[nearest], alphas[nearest] * dilate_mask(unfilled, OVERLAP_WIDTH)
                unfilled &= ~is_visible[nearest]

    def _get_matrix(self, index: int) -> np.ndarray:
        cameras = self.model.camera_matrices_
        return cameras[self.target_index] @ np.linalg.inv(cameras[index])


def blend_planes(front: np.ndarray, back: np.ndarray, alpha: np.ndarray) -> None:
    """Composite `front` over `back`, in place. All three are 8-bit planes."""
    cv2.multiply(back, ~alpha, back, 1 / 255)
    cv2.add(back, cv2.multiply(front, alpha, scale=1 / 255), back)
