"""Image operations that the models share: boxes, warps, filters and optical flow.

An image is float32 (height, width) or (height, width, channels), as in OpenCV. A point is
(row, column), with pixel centres at integers, except where a function says OpenCV's (x, y).
"""
