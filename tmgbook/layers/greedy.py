"""The paper's algorithm: learn the background, then one object at a time (sections 2.3 and 3)."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tmgbook.layers import tracking
from tmgbook.layers.background import Background, update_background
from tmgbook.layers.camera import track_camera
from tmgbook.layers.compose import explained_by
from tmgbook.layers.densities import UNKNOWN, Outliers, inlier_share, uniform
from tmgbook.layers.exhaustive import ShiftSearch
from tmgbook.layers.learning import e_step, m_step, pose_posterior
from tmgbook.layers.model import Evidence, Layer
from tmgbook.layers.search import Template, find_best_poses, offset_pose
from tmgbook.layers.settings import MAX_OBJECTS, Settings

EM_ITERATIONS = 30
MIN_SIGMA = 0.03  # default lower bound on σ, as a fraction of the intensity range
MIN_EXPLAINED_FRACTION = 0.1  # of the initial Σ w, for n_objects=None to accept a layer


def fit_greedy(frames: np.ndarray, settings: Settings) -> tuple[Background, list[Layer]]:
    """Return the last result of `greedy_steps(frames, settings)`: layers in order of discovery."""
    return deque(greedy_steps(frames, settings), maxlen=1)[0]


def greedy_steps(
    frames: np.ndarray, settings: Settings
) -> Iterator[tuple[Background, list[Layer]]]:
    """Run steps 1 to 3 of section 2.3 on `frames` (C, T, H, W), with `settings`.

    Yields the current background and layers after each tracked frame and each EM iteration. The
    layer in progress is last in the list. The final yield is the result.
    """
    alpha, outliers = settings.alpha, settings.outliers
    background = learn_background(frames, settings)  # step 1
    evidence, unexplained = first_evidence(frames, background, alpha, outliers)  # step 2
    layers: list[Layer] = []
    min_area = max(MIN_EXPLAINED_FRACTION * unexplained.sum(), 0.002 * unexplained.size)
    if settings.n_objects is not None:
        min_area /= 20
    while len(layers) not in (settings.n_objects, MAX_OBJECTS):
        if settings.exhaustive:  # frames are unordered, so initialise where Σ w is largest
            tracked = first_layer(frames, unexplained, int(unexplained.sum(axis=(1, 2)).argmax()))
        else:
            initial = first_layer(frames, unexplained)
            matching = Evidence.of(frames, UNKNOWN, unexplained, background.sigma, alpha, outliers)
            for tracked in tracking.track(matching, evidence, initial, settings.steps):
                yield background, [*layers, tracked]
        for layer in em_steps(evidence, tracked, settings):  # step 3(a)
            yield background, [*layers, layer]
        remaining = 1 - explained_by(layer, frames, alpha, outliers)  # 1 - ρ, step 3(b)
        if layer.mask.max() < 0.5 or np.vdot(unexplained, 1 - remaining) < min_area:
            break
        layers.append(layer)
        evidence.weights[:] *= remaining  # z
        unexplained *= remaining  # w
        settings.progress_callback()
    yield background, layers


def learn_background(frames: np.ndarray, settings: Settings) -> Background:
    """Track the camera if `settings.moving_camera`, then maximise (3) on `frames` by EM."""
    alpha, outliers, min_sigma = settings.alpha, settings.outliers, settings.sigma or MIN_SIGMA
    corners = np.zeros((frames.shape[1], 2))
    if settings.moving_camera:
        window = None if settings.exhaustive else settings.window
        for time, corner, panorama in track_camera(frames, window, alpha, outliers=outliers):  # noqa: B007
            corners[time] = corner
        background = panorama.to_background(frames, corners)
    else:  # initialise at the mean with a large σ_b, so that EM converges to each pixel's mode
        observed = np.ones(frames.shape[2:], bool)
        background = Background(frames.mean(axis=1), observed, corners, frames.shape[2:], 0.3)
    for _ in range(EM_ITERATIONS // 2):
        background = update_background(frames, background, alpha, min_sigma, outliers)
    return background


def first_evidence(
    frames: np.ndarray, background: Background, alpha: float, outliers: Outliers = uniform
) -> tuple[Evidence, np.ndarray]:
    """Return the first object's data in (7), with z = 1, and its weights w = 1 - r in (12).

    r is (5) for `frames` and `background`, with α = `alpha` and U = `outliers`.
    """
    evidence = Evidence.of(frames, background.expected, 1, background.sigma, alpha, outliers)
    return evidence, 1 - inlier_share(evidence.behind_density, alpha, evidence.u)


def first_layer(frames: np.ndarray, unexplained: np.ndarray, time: int = 0) -> Layer:
    """Initialise as in section 3.2: f is frame `time` of `frames`, and π is 0.5 `unexplained`."""
    mask, frame_count = 0.5 * unexplained[time], len(unexplained)
    layer = Layer.start(mask, frames[:, time], tracking.SIGMA, (0, 0), frame_count, time)
    return replace(layer, nearest=True)


def em_steps(evidence: Evidence, layer: Layer, settings: Settings) -> Iterator[Layer]:
    """Maximise (7) on `evidence`, starting from `layer`, and yield the layer after each iteration.

    Q covers all poses if `settings.exhaustive`, and else `settings.focus` around each tracked pose.
    """
    times, angles = np.arange(len(layer.poses)), np.array(settings.angles)
    layer, tracked_poses = replace(layer, visible=np.ones(len(times), bool)), layer.poses[:, None]
    search = ShiftSearch(evidence, times) if settings.exhaustive else None
    steps = settings.build_local_steps(3 if search else settings.focus)
    lifted, is_searching = evidence.lifted(layer, times), search or settings.focus > 1
    for _ in range(EM_ITERATIONS):
        if is_searching:
            centres = search.find_peaks(layer, angles) if search else tracked_poses
            lifted, poses = weigh_poses(evidence, layer, centres, steps)
            # The search dominates the cost, so stop it once 95% of the poses have converged.
            is_searching = np.mean(np.abs(poses - layer.poses).max(axis=1) > 0) > 0.05
            layer = replace(layer, poses=poses)
        layer = m_step(layer, e_step(lifted, layer), settings.sigma or MIN_SIGMA)
        yield layer


def weigh_poses(
    evidence: Evidence, layer: Layer, centres: np.ndarray, steps: np.ndarray
) -> tuple[Evidence, np.ndarray]:
    """Compute Q of (7) for `layer`, over the offsets `steps` from each frame's poses `centres`.

    Returns `evidence` warped into layer coordinates once for each pose with Q > 1e-4, with the
    weights Q z, and the most probable pose in each frame.
    """
    template, pivot = Template.of(layer, least=1e-3), layer.centre
    rows, best_poses = [], []
    for time, frame_centres in enumerate(centres):
        candidates = np.vstack([offset_pose(centre, steps, pivot) for centre in frame_centres])
        poses, scores = find_best_poses(evidence, time, template, np.unique(candidates, axis=0))
        posterior = pose_posterior(scores)  # Q
        rows += [(time, *pose, q) for pose, q in zip(poses, posterior, strict=True) if q > 1e-4]
        best_poses.append(poses[0])
    table = np.array(rows)
    lifted = evidence.lifted(layer, table[:, 0].astype(int), table[:, 1:4])
    lifted.weights[:] *= table[:, 4, None, None]
    return lifted, np.array(best_poses)
