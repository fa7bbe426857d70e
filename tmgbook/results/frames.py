"""Pair each full-size frame with the model's labels, camera and shot."""

from dataclasses import dataclass

import cv2
import numpy as np

from tmgbook.glomo import GLOMO
from tmgbook.imaging.boxes import Box
from tmgbook.imaging.warp import resize_image, warp_image
from tmgbook.layers.result import Shot
from tmgbook.media.clip import Clip
from tmgbook.media.yuv import YuvImage, convert_to_bt709
from tmgbook.results.display import DisplayRange


@dataclass(frozen=True, eq=False)
class AnnotatedFrame:
    index: int  # in the model's arrays
    pixels: np.ndarray | YuvImage  # 8-bit colour, at full size
    image: YuvImage  # the same, in BT.709
    working_pixels: np.ndarray  # 8-bit RGB at the working size, as are the rest
    labels: np.ndarray
    camera: np.ndarray  # (3, 3), from the panorama of `shot` to this frame
    shot: Shot
    is_scene: np.ndarray  # False on bars and captions


@dataclass(frozen=True, eq=False)
class FrameReader:
    """Annotates the frames of `clip`, to which `model` was fitted, in the range `display`."""

    model: GLOMO
    clip: Clip
    display: DisplayRange

    def annotate_frame(self, index: int, pixels: np.ndarray | YuvImage) -> AnnotatedFrame:
        """The fitted frame `index`, from its full-size `pixels` as the source gives them."""
        model, labels = self.model, self.model.labels_[index]
        if isinstance(pixels, YuvImage):
            working = pixels.resize(labels.shape)
        else:
            working = resize_image(pixels := self.display.convert_to_rgb(pixels), labels.shape)
        shot, camera = model.shots_[model.shot_indices_[index]], model.camera_matrices_[index]
        is_scene = np.isnan(np.atleast_3d(shot.screen)[..., 0])
        return AnnotatedFrame(
            index, pixels, convert_to_bt709(pixels), working, labels, camera, shot, is_scene
        )

    def read_keyframe(self, index: int) -> AnnotatedFrame:
        """The fitted frame `index`, which is a multiple of the clip's `keyframe_stride`."""
        return self.annotate_frame(index, self.clip.keyframes[index // self.clip.keyframe_stride])

    def render_panorama(self, panorama: np.ndarray, frame: AnnotatedFrame, box: Box) -> np.ndarray:
        """The `box` of `frame` as its shot's `panorama` predicts it, in 8-bit RGB."""
        view = warp_image(panorama, frame.camera, box, border=cv2.BORDER_REPLICATE)
        return self.apply_exposure(view, frame)

    def apply_exposure(self, image: np.ndarray, frame: AnnotatedFrame) -> np.ndarray:
        """An `image` in the model's units, as 8-bit RGB in the light of `frame`."""
        black, gain = float(self.model.black_), float(self.model.exposures_[frame.index])
        return self.display.convert_to_rgb(black + gain * (image - black))
