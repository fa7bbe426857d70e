"""The stages of a default fit, in order. Data flows one way, and each has its own objective."""

import numpy as np

from tmgbook.imaging.boxes import get_full_box
from tmgbook.imaging.filters import estimate_sigma
from tmgbook.imaging.warp import build_box_matrix, resize_image, warp_image
from tmgbook.layers.result import FitResult, Shot
from tmgbook.scene.config import Options
from tmgbook.scene.export import export_background, export_layers
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.foreground import preprocessing
from tmgbook.scene.foreground.segmentation import segment_foreground
from tmgbook.scene.objects.identities import track_objects
from tmgbook.scene.objects.poses import estimate_trajectory
from tmgbook.scene.objects.pruning import prune_objects
from tmgbook.scene.parts.division import learn_parts
from tmgbook.scene.refinement import em
from tmgbook.scene.refinement.views import cluster_views


def fit_scene(frames: FrameSequence, is_moving: bool, options: Options) -> em.Scene:
    """Find the foreground, its objects and their parts, and then refine all the layers."""
    segmentation = segment_foreground(frames, is_moving, options)
    frames, foreground = segmentation.frames, segmentation.foreground
    labels = prune_objects(segmentation, track_objects(frames, foreground, options))
    options.progress_callback()
    if options.rotation:
        labels, trajectories = learn_parts(segmentation, labels, options)
    else:
        regions = (labels == label for label in range(1, int(labels.max()) + 1))
        trajectories = [estimate_trajectory(frames, foreground, x, options) for x in regions]
    scene = em.initialize_scene(segmentation, labels, trajectories, options)
    scene = em.run_until_converged(scene, options)
    if options.n_views > 1:
        sprites = [
            cluster_views(scene.segmentation, x, options)
            for x in scene.sprites
            if x.areas.max() > 1
        ]
        scene = em.run_e_step(em.run_m_step(em.Scene(scene.segmentation, sprites), options))
        scene = em.run_until_converged(scene, options)
    return scene


def fit_window(
    frames: np.ndarray, max_pixels: int, is_moving: bool | None, options: Options
) -> FitResult:
    """Fit `frames` (T, H, W, C) of one shot, whose range is about 1.

    They are downsampled to `max_pixels` each. With `is_moving=None`, the camera is tested.
    """
    thumbnails = np.array([*map(preprocessing.make_thumbnail, frames)])
    fitted, sources = preprocessing.select_frames(frames, thumbnails, options.ordered)
    frames = frames[fitted]
    if is_moving is None:
        is_moving = preprocessing.detect_camera_motion(thumbnails[fitted])
    screen = frames.mean(axis=0)
    box = preprocessing.find_content_box(frames) if is_moving else get_full_box(screen.shape)
    frames = np.ascontiguousarray(frames[:, *box])

    scale = min(1, (max_pixels / frames[0, ..., 0].size) ** 0.5)
    shape = tuple(max(round(scale * side), 2) for side in frames.shape[1:3])
    working = np.array([resize_image(frame, shape) for frame in frames]) if scale < 1 else frames
    valid = (
        preprocessing.find_changing_pixels(working) if is_moving else np.zeros(shape, np.float32)
    )
    valid = valid if valid.any() else np.ones_like(valid)
    scene = fit_scene(FrameSequence.from_frames(working, valid), is_moving, options)

    segmentation, gains = scene.segmentation, scene.segmentation.camera.gains
    screen[box][resize_image(valid, frames.shape[1:3]) >= 0.5] = np.nan
    frames /= gains.astype(np.float32)[:, None, None, None]
    background, observed, cameras = export_background(segmentation, frames)

    def render_background(time: int) -> np.ndarray:
        return warp_image(background, cameras[time], get_full_box(frames.shape[1:]))

    layers, labels, layer_gains = export_layers(scene, frames, render_background)
    layers = [layer.retimed(sources).moved(box[0].start, box[1].start) for layer in layers]
    all_labels, middle = np.zeros((len(sources), *screen.shape[:2]), labels.dtype), len(frames) // 2
    all_labels[:, *box] = labels[sources]
    residuals = (frames[middle] - render_background(middle))[labels[middle] == 0]
    # Objects may cover half of the frames before they count against the background.
    background_fraction = min(1, 2 * float(1 - segmentation.foreground.mean()))
    return FitResult(
        [Shot(background, observed, screen)],
        np.zeros(len(sources), int),
        estimate_sigma(residuals, options.min_sigma),
        build_box_matrix(box) @ cameras[sources],
        layers,
        all_labels,
        exposures=gains[sources],
        layer_gains=layer_gains,
        bounds=scene.bounds,
        explained=segmentation.background.explained * background_fraction,
    )
