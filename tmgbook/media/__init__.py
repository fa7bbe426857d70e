"""Read frames from files, and write images and videos."""

from tmgbook.media.loading import load_frames, open_source
from tmgbook.media.writing import save_picture, save_video

__all__ = ["load_frames", "open_source", "save_picture", "save_video"]
