"""Compare each equation of Titsias and Williams with a literal transcription, with T a matrix."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from tmgbook import datasets, layers
from tmgbook.layers import compose, greedy, learning, search, tracking
from tmgbook.layers.background import Background, update_background
from tmgbook.layers.camera import SIGMA, Panorama
from tmgbook.layers.densities import UNKNOWN, uniform
from tmgbook.layers.exhaustive import ShiftSearch

ALPHA, FRAME_SHAPE, LAYER_SHAPE, FRAME_COUNT = 0.9, (7, 9), (5, 4), 6


def bright_outlier_pdf(pixels):
    """A density on [0, 1] for each channel of `pixels`, which increases with intensity."""
    return np.prod(0.2 + 1.6 * pixels, axis=0)


pytestmark = [
    pytest.mark.parametrize("channels", [1, 3], ids=["grey", "colour"]),
    pytest.mark.parametrize("u", [uniform, bright_outlier_pdf]),
]


def build_shift_matrix(corner, source, target=FRAME_SHAPE):
    """Return T, which maps pixel (0, 0) of a `source` shape to `corner` in a `target` shape."""
    return np.kron(*(np.eye(t, s, -int(c)) for t, s, c in zip(target, source, corner, strict=True)))


def gaussian_pdf(x, mean, sigma):
    return ALPHA * norm.pdf(x, mean, sigma).prod(axis=0)


def robust_pdf(x, mean, sigma, u):
    return gaussian_pdf(x, mean, sigma) + (1 - ALPHA) * u(x)


def assert_close(actual, expected):
    np.testing.assert_allclose(np.ravel(actual), np.ravel(expected), rtol=2e-4, atol=2e-4)


class RandomProblem:
    """Random frames, background, weights and layer, also flattened to the paper's vectors."""

    def __init__(self, channels, u, seed=0):
        self.u = u
        rng = np.random.default_rng(seed)
        self.frames, background = rng.random((2, channels, FRAME_COUNT, *FRAME_SHAPE), np.float32)
        weights = rng.random((FRAME_COUNT, *FRAME_SHAPE), np.float32)
        self.evidence = layers.Evidence.of(self.frames, background, weights, 0.25, ALPHA, u)
        mask = rng.random(LAYER_SHAPE, np.float32)
        colours = rng.random((channels, *LAYER_SHAPE), np.float32)
        layer = layers.Layer.start(mask.clip(0.15, 1), colours, 0.3, (1, 2), FRAME_COUNT, 0)
        offsets = np.c_[rng.integers(-3, 4, (FRAME_COUNT, 2)), np.zeros(FRAME_COUNT)]
        offsets[0] = 0
        self.layer = replace(layer, poses=layer.poses + offsets, visible=np.ones(FRAME_COUNT, bool))
        self.x, self.b = (
            v.reshape(channels, FRAME_COUNT, -1).swapaxes(0, 1) for v in (self.frames, background)
        )
        self.z, self.pi, self.f = (
            weights.reshape(FRAME_COUNT, -1),
            layer.mask.ravel(),
            colours.reshape(channels, -1),
        )

    def compute_terms(self, n, pose):
        """Return T, the sum in (7), s and r, for frame `n` at `pose`."""
        t = build_shift_matrix(pose[:2] - self.layer.origin, LAYER_SHAPE)
        pi, p_f = t @ self.pi, robust_pdf(self.x[n], self.f @ t.T, 0.3, self.u)
        mixture = pi * p_f + (1 - pi) * robust_pdf(self.x[n], self.b[n], 0.25, self.u)
        return (
            t,
            self.z[n] @ np.log(mixture),
            pi * p_f / mixture,
            gaussian_pdf(self.x[n], self.f @ t.T, 0.3) / p_f,
        )


@pytest.mark.parametrize("focus", [1, 3])
def test_layer_em_step_matches_equations_6_to_9(channels, u, focus):
    problem, steps = RandomProblem(channels, u), search.build_window_steps(focus)
    mask_sums = weight_sums = colour_sums = inlier_sums = squared_error = 0
    for n, centre in enumerate(problem.layer.poses):
        terms = [problem.compute_terms(n, centre + step) for step in steps]
        for q, (t, _, s, r) in zip(softmax([term[1] for term in terms]), terms, strict=True):
            z = q * problem.z[n]
            mask_sums, weight_sums = mask_sums + t.T @ (z * s), weight_sums + t.T @ z
            colour_sums, inlier_sums = (
                colour_sums + (z * s * r * problem.x[n]) @ t,
                inlier_sums + t.T @ (z * s * r),
            )
            squared_error += np.sum(z * s * r * (problem.x[n] - problem.f @ t.T) ** 2)
    lifted, _ = greedy.weigh_poses(
        problem.evidence, problem.layer, problem.layer.poses[:, None], steps
    )
    updated = learning.m_step(problem.layer, learning.e_step(lifted, problem.layer), 0)
    assert_close(updated.mask, mask_sums / weight_sums)
    assert_close(updated.colours, colour_sums / inlier_sums)
    assert_close(updated.sigma, np.sqrt(squared_error / channels / inlier_sums.sum()))


@pytest.mark.parametrize("focus", [1, 3])
def test_objective_matches_equation_7_and_increases_under_em(channels, u, focus):
    problem, steps = RandomProblem(channels, u), search.build_window_steps(focus)
    candidates, expected = problem.layer.poses[:, None] + steps, 0
    for n, poses in enumerate(candidates):
        sums = np.array([problem.compute_terms(n, pose)[1] for pose in poses])
        q = softmax(sums)
        expected += q @ (sums - np.log(q))
    candidates_argument = None if focus == 1 else candidates
    assert_close(learning.objective(problem.evidence, problem.layer, candidates_argument), expected)

    lifted, _ = greedy.weigh_poses(
        problem.evidence, problem.layer, problem.layer.poses[:, None], steps
    )
    updated = learning.m_step(problem.layer, learning.e_step(lifted, problem.layer), 0)
    assert learning.objective(problem.evidence, updated, candidates_argument) > expected + 1


def test_explained_by_returns_rho(channels, u):
    problem = RandomProblem(channels, u)
    terms = [problem.compute_terms(n, pose) for n, pose in enumerate(problem.layer.poses)]
    assert_close(
        compose.explained_by(problem.layer, problem.frames, ALPHA, u),
        [t @ problem.pi * r for t, _, _, r in terms],
    )


def test_tracker_maximises_equation_12(channels, u):
    problem, steps = RandomProblem(channels, u), search.build_window_steps(5)
    matching = layers.Evidence.of(problem.frames, UNKNOWN, problem.evidence.weights, 0.25, ALPHA, u)
    poses, expected = problem.layer.poses[0] + steps, []
    outlier = (1 - ALPHA) * u(problem.x[1])
    for pose in poses:
        t = build_shift_matrix(pose[:2] - problem.layer.origin, LAYER_SHAPE)
        mixture = (
            t @ problem.pi * robust_pdf(problem.x[1], problem.f @ t.T, 0.3, u)
            + (1 - t @ problem.pi) * outlier
        )
        expected.append(problem.z[1] @ np.log(mixture))
    scores = search.pose_scores(matching, 1, search.Template.of(problem.layer), poses)
    assert_close(scores - scores[0], np.array(expected) - expected[0])
    second = list(tracking.track(matching, problem.evidence, problem.layer, steps))[1]
    np.testing.assert_array_equal(second.poses[1], poses[np.argmax(expected)])


def test_background_em_step_matches_equations_4_and_5(channels, u):
    problem, rng, size = RandomProblem(channels, u), np.random.default_rng(1), (9, 11)
    corners = np.array([(0, 0), (2, 2), (0, 2), (2, 0), (1, 1), (1, 0)], float)
    old = Background(
        rng.random((channels, *size), np.float32), np.ones(size, bool), corners, FRAME_SHAPE, 0.3
    )
    numerator = denominator = 0
    for x, corner in zip(problem.x, corners, strict=True):
        t = build_shift_matrix(-corner, size)
        expected = old.colours.reshape(channels, -1) @ t.T
        r = gaussian_pdf(x, expected, 0.3) / robust_pdf(x, expected, 0.3, u)
        numerator, denominator = numerator + (r * x) @ t, denominator + r @ t
    assert_close(
        update_background(problem.frames, old, ALPHA, 0, u).colours, numerator / denominator
    )


def test_panorama_matches_equations_10_and_11(channels, u):
    problem = RandomProblem(channels, u)
    first, second = 0.2 * problem.frames[:, 0], 0.2 * problem.frames[:, 1]
    panorama, x, b = Panorama.start(first, ALPHA, u), 0.2 * problem.x[1], 0.2 * problem.x[0]
    corners, expected = search.build_window_steps(5)[:, :2], []
    for corner in corners:
        t = build_shift_matrix(-corner, FRAME_SHAPE)
        expected.append(np.average(np.log(robust_pdf(x, b @ t.T, SIGMA, u)), weights=t.sum(axis=1)))
    assert_close(panorama.scores(second, corners), expected)

    panorama.add(second, np.array([1.0, -2.0]))
    t = build_shift_matrix((-1, 2), FRAME_SHAPE)
    r = gaussian_pdf(x, b @ t.T, SIGMA) / robust_pdf(x, b @ t.T, SIGMA, u)
    assert_close(panorama.crop_window(np.zeros(2), FRAME_SHAPE)[0], (b + (r * x) @ t) / (1 + r @ t))


def test_labels_are_argmax_of_mixture_terms(channels, u):
    front, back = RandomProblem(channels, u), RandomProblem(channels, u, seed=1)
    back.x, expected = front.x, []
    for n in range(FRAME_COUNT):
        transmittance, terms = 1, []
        for problem in front, back:
            t = build_shift_matrix(problem.layer.poses[n, :2] - problem.layer.origin, LAYER_SHAPE)
            terms.append(
                transmittance * (t @ problem.pi) * robust_pdf(problem.x[n], problem.f @ t.T, 0.3, u)
            )
            transmittance = transmittance * (1 - t @ problem.pi)
        expected.append(
            np.argmax([transmittance * robust_pdf(front.x[n], front.b[n], 0.25, u), *terms], axis=0)
        )
    labels = compose.predict_labels(
        [front.layer, back.layer], front.frames, front.evidence.behind_density, ALPHA, u
    )
    np.testing.assert_array_equal(labels.reshape(FRAME_COUNT, -1), expected)


@pytest.mark.parametrize("angles", [(0,), (-20, 0, 20)])
def test_fft_search_matches_brute_force(channels, u, angles):
    scene = datasets.make_crossing(scale=0.3, colour=channels == 3, random_state=5)
    frames, settings = layers.to_planes(scene.frames), layers.Settings(angles=angles, outliers=u)
    evidence, _ = layers.first_evidence(frames, layers.learn_background(frames, settings), ALPHA, u)
    rows, columns = np.nonzero(scene.labels[10] == 1)
    box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    mask = np.float32(0.9) * (scene.labels[10] == 1)[box]
    layer = replace(
        layers.Layer.start(mask, frames[:, 10, *box], 0.07, (0, 0), 44, 0), nearest=True
    )
    times = np.arange(0, 44, 4)
    all_poses = (
        np.stack(np.meshgrid(range(-20, 55), range(-15, 90), angles), -1).reshape(-1, 3) * 1.0
    )
    template = search.Template.of(layer)
    peaks = ShiftSearch(evidence, times).find_peaks(layer, np.array(angles))
    for time, centres in zip(times, peaks, strict=True):
        candidates = np.vstack([centre + search.build_window_steps(3) for centre in centres])
        best_pose = search.find_best_poses(evidence, time, template, candidates)[0][0]
        np.testing.assert_array_equal(
            best_pose, all_poses[search.pose_scores(evidence, time, template, all_poses).argmax()]
        )
