"""Dense optical flow."""

import cv2
import numpy as np

MIN_FLOW_SIDE = 24  # pixels: OpenCV needs room for a few patches


def compute_optical_flow(
    first: np.ndarray,
    second: np.ndarray,
    fast: bool = False,
    initial: np.ndarray | None = None,
    stride: int = 6,
) -> np.ndarray:
    """The displacement (x, y) of each pixel from `first` to `second`, by dense inverse search.

    Args:
        first, second: uint8 grey images of one size.
        fast: whether to take fewer descent steps, for half the time.
        initial: the flow to start from, (height, width, 2). None starts from 0.
        stride: the distance in pixels between patches, whose side is 8.
    """
    preset = cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST if fast else cv2.DISOPTICAL_FLOW_PRESET_MEDIUM
    solver = cv2.DISOpticalFlow.create(preset)
    solver.setFinestScale(0)
    solver.setPatchStride(stride)
    solver.setGradientDescentIterations(12 if fast else 8)
    solver.setVariationalRefinementIterations(0)
    return solver.calc(first, second, initial)  # type: ignore[arg-type]
