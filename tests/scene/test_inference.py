"""The densities and the E-step that all the stages share, against their literal equations."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scene.synthetic import SHAPE, make_sequence, make_texture
from scipy import stats

from tmgbook.imaging.boxes import get_full_box
from tmgbook.scene import inference
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_student_t_pdf


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_student_t_pdf_matches_scipy(dimensions):
    residuals = np.random.default_rng(0).normal(0, 0.3, (20, dimensions))
    expected = stats.multivariate_t(np.zeros(dimensions), 0.04 / 2, df=2).pdf(residuals)
    actual = compute_student_t_pdf((residuals**2).sum(axis=1), 0.04, dimensions)
    np.testing.assert_allclose(actual, expected)


@dataclass
class ConstantLayer:
    cover: np.ndarray
    density: np.ndarray

    def compute_component(self, frames, time):
        return inference.Component(get_full_box(SHAPE), self.cover, self.cover * self.density, 1.0)


def test_e_step_without_context_is_the_full_model_of_the_paper(monkeypatch):
    monkeypatch.setattr(inference, "CONFIG", replace(CONFIG, label_weight=0))
    rng = np.random.default_rng(0)
    c1, c2, p1, p2, pb, motion_odds = rng.uniform(0.2, 0.9, (6, *SHAPE)).astype(np.float32)
    terms = np.array([c1 * p1, (1 - c1) * c2 * p2, (1 - c1) * (1 - c2) * pb])
    layers = [ConstantLayer(c1, p1), ConstantLayer(c2, p2)]
    frames = make_sequence(make_texture((1, *SHAPE)))
    posterior = inference.run_e_step(frames, pb[None], motion_odds[None], layers, context_weight=0)
    assert posterior.bound == pytest.approx(np.log(terms.sum(axis=0)).sum(), rel=1e-4)
    for instances, term in zip(posterior.instances, terms[:2], strict=True):
        np.testing.assert_allclose(instances[0].responsibility, term / terms.sum(axis=0), atol=1e-4)


def test_bound_includes_the_potts_cost_of_each_pair_of_neighbours():
    frame = make_texture((6, 7, 3))
    odds = np.float32(np.random.default_rng(1).normal(0, 2, (6, 7)))
    q, gains = inference.run_mean_field(odds, frame, 0.01, potts_weight=0.3)
    expected = np.sum(q * odds + stats.bernoulli(q).entropy())
    for i, j in itertools.combinations(np.ndindex(6, 7), 2):
        if sorted(abs(np.subtract(i, j))) in ([0, 1], [0, 2], [0, 4]):
            w = np.exp(-np.sum((frame[i] - frame[j]) ** 2) / (CONFIG.edge_scale * 0.01))
            expected -= 0.3 * w * (q[i] * (1 - q[j]) + q[j] * (1 - q[i]))
    assert gains.sum() == pytest.approx(expected, abs=1e-2)


def test_mean_field_denoises_a_mask_up_to_the_image_edges():
    mask = np.zeros(SHAPE, bool)
    mask[10:30, 20:24] = mask[10:14, 20:50] = True  # thin, with corners
    odds = np.float32(np.where(mask, 1, -1) + np.random.default_rng(0).normal(0, 1.5, SHAPE))
    q, _ = inference.run_mean_field(odds, np.float32(mask[..., None]), 0.01, CONFIG.potts_weight)
    assert np.mean((odds > 0) != mask) > 0.2
    assert np.mean((q > 0.5) != mask) < 0.003
