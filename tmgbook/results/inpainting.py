"""Remove layers and their shadows from full-size frames.

Each keyframe's holes are filled from the nearest keyframes that show their background, and from
the model's panorama where none does. The result is a clean plate with the input's own detail. A
frame's holes are then filled from the nearest plates. Each plane of YUV 4:2:0 is filled at its own
size, which is half the work of RGB.
"""

import threading
from collections.abc import Collection, Sequence
from functools import lru_cache
from math import prod

import cv2
import numpy as np

from tmgbook.imaging.boxes import find_bounding_box, get_full_box
from tmgbook.imaging.filters import blur_image, premultiply_alpha, unpremultiply_alpha
from tmgbook.imaging.warp import resize_image, warp_image
from tmgbook.layers import compose
from tmgbook.layers.model import to_images
from tmgbook.layers.result import Shot
from tmgbook.media.writing import convert_to_uint8
from tmgbook.media.yuv import RGB_TO_YUV, YuvImage
from tmgbook.results.frames import AnnotatedFrame, FrameReader
from tmgbook.results.masks import Patch, dilate_mask
from tmgbook.results.references import GROUP_SIZE, References, blend_planes, list_keyframes
from tmgbook.results.shadows import label_shadows

PLATE_COUNT = 2  # that one frame may use. The second covers what a pan moves out of the first.
MAX_CACHED_PIXELS = 60e6  # of the keyframes that are kept in memory
# Lengths are in working pixels.
HOLE_MARGIN = 2  # around an object, to allow for errors in its mask
FEATHER_SIZE = 3  # the side of the box filter on every seam
BORDER_WIDTH = 4  # of the band around a hole in which the fill is compared with the frame
CORRECTION_SIGMAS = 2, 8, 32  # the scales at which their difference is diffused into the hole
UNSEEN_SIGMAS = 2, 8, 32, 128  # the same, for the background that surrounds what was never seen


class VideoInpainter:
    """Removes the layers whose labels are in `removed_labels` from the frames of `reader`."""

    def __init__(self, reader: FrameReader, removed_labels: Collection[int]) -> None:
        self.reader, self.model, self.lock = reader, reader.model, threading.Lock()
        self.is_removed = np.isin(np.arange(len(self.model.layers_) + 1), list(removed_labels))
        self.unseen_counts = np.zeros(len(self.model.labels_), int)  # of guessed working pixels
        cache_size = int(np.clip(MAX_CACHED_PIXELS // prod(reader.clip.sizes[0]), 6, 24))
        self._get_keyframe = lru_cache(cache_size)(reader.read_keyframe)
        self._get_occlusion = lru_cache(8 * GROUP_SIZE)(self._detect_occlusion)
        self._get_cached_plate = lru_cache(2 * PLATE_COUNT + 2)(self._render_plate)
        self._get_panorama = lru_cache(4)(_inpaint_panorama)

    def inpaint_frame(self, frame: AnnotatedFrame, labels: np.ndarray) -> YuvImage:
        """The image of `frame` without the layers. `labels` are its labels at full size."""
        if not frame.labels.any():
            return frame.image
        shadowed, stride = label_shadows(self.reader, frame), self.reader.clip.keyframe_stride
        indices = list_keyframes(self.model, stride, frame.index)[:PLATE_COUNT]
        visibility, mask = _compute_visibility(~frame.is_scene), self.is_removed.take(shadowed)
        plates = References(self.model, frame.index, indices, self._get_plate, lambda _: visibility)
        image = self._fill_holes(frame, mask, shadowed == 0, plates)
        if not self.is_removed[1:].all():
            self._restore_layers(image, frame, labels)
        _, unseen = self._get_panorama(frame.shot)
        unseen = warp_image(unseen, frame.camera, get_full_box(mask.shape), nearest=True)
        self.unseen_counts[frame.index] = np.count_nonzero(unseen[mask])
        return image

    def _get_plate(self, index: int) -> YuvImage:
        with self.lock:  # consecutive frames would otherwise each render the same plate
            return self._get_cached_plate(index)

    def _render_plate(self, index: int) -> YuvImage:
        frame, is_occluded = self._get_keyframe(index), self._get_occlusion(index)
        keyframes = References(
            self.model,
            index,
            list_keyframes(self.model, self.reader.clip.keyframe_stride, index),
            lambda other: self._get_keyframe(other).image,
            lambda other: _compute_visibility(self._get_occlusion(other) | ~frame.is_scene),
            is_cubic=True,  # since a plate is warped again
        )
        return self._fill_holes(frame, is_occluded, ~is_occluded, keyframes)

    def _detect_occlusion(self, index: int) -> np.ndarray:
        return label_shadows(self.reader, self._get_keyframe(index)) > 0

    def _fill_holes(
        self,
        frame: AnnotatedFrame,
        mask: np.ndarray,
        is_background: np.ndarray,
        references: References,
    ) -> YuvImage:
        """The image of `frame`, with `mask` and a margin filled from `references`."""
        image, holes = frame.image.copy(), dilate_mask(mask, HOLE_MARGIN + FEATHER_SIZE // 2)
        # Holes whose borders touch are filled together.
        count, components = cv2.connectedComponents(dilate_mask(holes, BORDER_WIDTH).view(np.uint8))
        for region in (components == number for number in range(1, count)):
            box = find_bounding_box(region)
            hole = (region & holes & frame.is_scene)[box]
            border = (region & ~holes & is_background & frame.is_scene)[box]
            panorama = self.reader.render_panorama(self._get_panorama(frame.shot)[0], frame, box)
            patches = [Patch(box, mask.shape, plane.shape) for plane in image.planes]
            fills = list(map(Patch.upsample, patches, _split_planes(panorama), strict=True))
            references.draw(fills, patches, hole)
            targets = [image.planes[k][patch.full_box] for k, patch in enumerate(patches)]
            _blend_seamlessly(fills, targets, patches, hole, border)
        return image

    def _restore_layers(self, image: YuvImage, frame: AnnotatedFrame, labels: np.ndarray) -> None:
        """Put each retained layer back on `image`: its own pixels, or its template where hidden."""
        shape, is_hidden = frame.labels.shape, dilate_mask(self.is_removed.take(frame.labels), 1)
        for label in np.flatnonzero(~self.is_removed[1:])[::-1] + 1:
            if not (layer := self.model.layers_[label - 1]).visible[frame.index]:
                continue
            for _, box, crop in compose.warp_layer(layer.retimed(np.r_[frame.index]), shape):
                alpha = convert_to_uint8(crop[0] * is_hidden[box])
                if min(alpha.shape) < 2 or not alpha.any():  # one line may have no chroma sample
                    continue
                colours = self.reader.apply_exposure(to_images(crop[1:]), frame)
                for plane, template in zip(image.planes, _split_planes(colours), strict=True):
                    patch = Patch(box, shape, plane.shape)
                    blend_planes(
                        patch.upsample(template), plane[patch.full_box], patch.upsample(alpha)
                    )
        is_retained = ((labels > 0) & ~self.is_removed[labels]).view(np.uint8)
        for plane, original in zip(image.planes, frame.image.planes, strict=True):
            cv2.copyTo(original, resize_image(is_retained, plane.shape), plane)


def _blend_seamlessly(
    fills: list[np.ndarray],
    targets: list[np.ndarray],
    patches: list[Patch],
    hole: np.ndarray,
    border: np.ndarray,
) -> None:
    """Blend `fills` into `hole` of `targets`, with a smooth correction to match on `border`."""
    residuals = [
        resize_image(cv2.subtract(target, fill, dtype=cv2.CV_16S), hole.shape)
        for target, fill in zip(targets, fills, strict=True)
    ]
    corrections = cv2.split(_diffuse_values(cv2.merge(residuals), border, CORRECTION_SIGMAS))
    for fill, target, patch, correction in zip(fills, targets, patches, corrections, strict=True):
        fill = cv2.add(fill, patch.upsample(correction), dtype=cv2.CV_8U)
        blend_planes(fill, target, patch.upsample(_feather_mask(hole)))


def _inpaint_panorama(shot: Shot) -> tuple[np.ndarray, np.ndarray]:
    """The background of `shot` with the pixels that no frame shows inpainted, and their mask."""
    # The pixels next to those may hold the edge of the object that hid them.
    is_known = ~dilate_mask(~shot.seen, HOLE_MARGIN)
    panorama = np.atleast_3d(shot.background).astype(np.float32)
    if is_known.any():
        panorama[~is_known] = _diffuse_values(panorama, is_known, UNSEEN_SIGMAS)[~is_known]
    return panorama.reshape(shot.background.shape), (~shot.seen).view(np.uint8)


def _diffuse_values(image: np.ndarray, mask: np.ndarray, sigmas: Sequence[int]) -> np.ndarray:
    """Extrapolate `image` smoothly from `mask`, by normalised convolution at several `sigmas`."""
    sums = premultiply_alpha(image.astype(np.float32), mask.astype(np.float32))
    scales = [blur_image(sums, sigma) * (sigmas[-1] / sigma) ** 2 for sigma in sigmas]
    return unpremultiply_alpha(np.sum(scales, axis=0))[0]


def _compute_visibility(is_occluded: np.ndarray) -> np.ndarray:
    return _feather_mask(~dilate_mask(is_occluded, HOLE_MARGIN))


def _feather_mask(mask: np.ndarray) -> np.ndarray:
    return cv2.blur(255 * mask.view(np.uint8), (FEATHER_SIZE, FEATHER_SIZE))


def _split_planes(rgb: np.ndarray) -> Sequence[np.ndarray]:
    return cv2.split(cv2.transform(rgb, RGB_TO_YUV))
