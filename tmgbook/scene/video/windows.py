"""Fit a video of any length: each shot in overlapping windows, and each window in a process."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil, prod

import cv2
import numpy as np
from joblib import Parallel, delayed

from tmgbook.imaging.intensity import IntensityScale
from tmgbook.layers.result import FitResult
from tmgbook.parallel import WORKER_COUNT
from tmgbook.progress import create_progress_bar
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.fit import fit_window
from tmgbook.scene.foreground.preprocessing import detect_camera_motion
from tmgbook.scene.video.merging import merge_windows
from tmgbook.scene.video.reader import Normalizer, VideoReader, survey_frames
from tmgbook.scene.video.shots import find_shots
from tmgbook.scene.video.stitching import Window, stitch_windows

MAX_WINDOW_VALUES = 150_000_000  # frames x height x width x channels
MIN_WINDOW_FRAMES = 24
MAX_PROCESSES = 4  # each takes up to half a gigabyte
STAGE_COUNT = 8  # how often a window usually reports its progress


def fit_video(
    reader: VideoReader,
    is_moving: bool | None,
    sigma: float | None,
    options: Options,
    progress: bool,
) -> tuple[FitResult, IntensityScale]:
    """Fit every frame of `reader`, and return the result with the scale of its intensities.

    Args:
        is_moving: whether the camera moves, or None to test that in each window.
        sigma: the minimum σ in the frames' units, or None for that of `options`.
        progress: whether to show progress bars.
    """
    survey = survey_frames(reader, progress)
    shots, gains = find_shots(survey.thumbnails, options.ordered), np.ones(len(reader))
    for shot in shots:
        gains[shot.times] = shot.gains
    normalizer = Normalizer.from_ranges(survey.ranges, gains)
    options = replace(options, min_sigma=sigma / normalizer.scale.span) if sigma else options

    def get_frame(time: int) -> np.ndarray:
        return normalizer.normalize_frames(reader.read_raw([time]), gains[[time]])[0]

    frame_pixels = prod(reader.source.shape[1:3])
    # If nothing moves at the usual size, an object may be too small for it.
    for max_pixels in CONFIG.working_pixels, 4 * CONFIG.working_pixels:
        pixels, spans = min(max_pixels, frame_pixels), []
        for shot in shots:
            length = _choose_window_length(survey.thumbnails[shot.times], pixels, is_moving)
            length = min(length, MAX_WINDOW_VALUES // prod(reader.source.shape[1:]))
            slices = split_windows(len(shot.times), length if options.ordered else len(reader))
            spans.append([shot.times[span] for span in slices])
        all_spans = [times for shot_spans in spans for times in shot_spans]
        fit = partial(_fit_raw_frames, normalizer, pixels, is_moving)
        arguments = ((reader.read_raw(times), gains[times]) for times in all_spans)
        results = _run_jobs(fit, arguments, len(all_spans), options, progress)
        if pixels == frame_pixels or options.n_objects == 0 or any(x.layers for x in results):
            break
    windows = [[Window(times, results.pop(0)) for times in shot_spans] for shot_spans in spans]
    stitched = [stitch_windows(shot_windows, get_frame) for shot_windows in windows]
    result = merge_windows(stitched, len(reader), options.n_objects)
    return replace(result, exposures=gains * result.exposures), normalizer.scale


def split_windows(count: int, max_length: int) -> list[slice]:
    """Windows of equal length that cover `count` frames, and overlap by a tenth of `max_length`."""
    if count <= max_length:
        return [slice(0, count)]
    overlap = ceil(max_length / 10)
    window_count = 2 * ceil((count - overlap) / (max_length - overlap) / 2)  # even, for two cores
    starts = np.linspace(0, count - overlap, window_count + 1).round().astype(int).tolist()
    return [slice(start, stop + overlap) for start, stop in pairwise(starts)]


def _choose_window_length(thumbnails: np.ndarray, pixels: int, is_moving: bool | None) -> int:
    """For frames that are fitted at `pixels` each.

    Longer windows keep identities better, and shorter ones share a clip among the cores.
    """
    length = min(CONFIG.window_frames, CONFIG.window_frames * CONFIG.working_pixels // pixels)
    short_length = max(CONFIG.moving_window_pixels // pixels, MIN_WINDOW_FRAMES)
    if is_moving is None and len(thumbnails) > short_length:
        is_moving = detect_camera_motion(thumbnails)
    return min(short_length, length) if is_moving else length


def _fit_raw_frames(
    normalizer: Normalizer,
    pixels: int,
    is_moving: bool | None,
    raw: np.ndarray,
    gains: np.ndarray,
    options: Options,
) -> FitResult:
    return fit_window(normalizer.normalize_frames(raw, gains), pixels, is_moving, options)


def _run_jobs(
    fit: Callable, arguments: Iterator[tuple], count: int, options: Options, progress: bool
) -> list[FitResult]:
    """Call `fit` on each of `count` tuples of `arguments`, which are read only when needed.

    A fit is many small array operations, so threads would spend their time waiting for the GIL.
    """
    with create_progress_bar("GLOMO", count if count > 1 else STAGE_COUNT, progress) as bar:
        if count == 1:
            return [fit(*next(arguments), replace(options, progress_callback=bar.update))]
        run = Parallel(
            min(WORKER_COUNT, MAX_PROCESSES),
            return_as="generator",
            batch_size=1,
            pre_dispatch="n_jobs",
            max_nbytes=None,
            initializer=cv2.setNumThreads,
            initargs=(1,),
        )
        results = []
        for result in run(delayed(fit)(*job, options) for job in arguments):
            results.append(result)
            bar.update()
        return results
