"""End-to-end tests of the paper's algorithm: custom outlier densities, and `MAX_OBJECTS`."""

import numpy as np
import pytest

from tmgbook import GLOMO, datasets, glomo, layers, metrics
from tmgbook.layers import densities, greedy

SCENE = datasets.make_crossing(scale=0.3, random_state=1)


def fit_glomo(**settings):
    defaults = {"refine": False, "camera": "static", "progress": False}
    return GLOMO(**defaults | settings).fit(SCENE.frames)


@pytest.mark.parametrize("camera", ["static", "moving"])
@pytest.mark.parametrize("search", ["tracking", "exhaustive"])
def test_every_step_uses_custom_outlier_density(search, camera):
    # U = 4 with α = 0.9 equals U = 1 with α = 9/13, up to a constant factor in every density.
    # The two fits would differ if any step fell back to the uniform density.
    settings = {"n_objects": 2, "search": search, "camera": camera}
    custom = fit_glomo(outliers=lambda pixels: np.full(pixels.shape[1:], 4), **settings)
    equivalent, default = fit_glomo(alpha=9 / 13, **settings), fit_glomo(**settings)
    np.testing.assert_array_equal(custom.labels_, equivalent.labels_)
    np.testing.assert_allclose(custom.background_, equivalent.background_, atol=1e-3)
    assert (custom.labels_ != default.labels_).any()


def test_histogram_outlier_density_segments_objects():
    scaled = (SCENE.frames - SCENE.frames.min()) / np.ptp(SCENE.frames)
    histogram, edges = np.histogram(scaled, 16, density=True)
    video = fit_glomo(
        n_objects=2, outliers=lambda pixels: np.interp(pixels[0], edges[:-1], histogram)
    )
    assert metrics.match_layers(SCENE.labels, video.labels_)[1].min() > 0.65


@pytest.mark.parametrize(
    ("outliers", "message"),
    [
        (0.5, "function"),
        (lambda pixels: pixels + 1, "one density for each pixel"),
        (lambda pixels: None, "real numbers"),
        (lambda pixels: pixels[0], "positive"),
        (lambda pixels: np.nan, "finite"),
        (lambda pixels: np.inf, "finite"),
    ],
)
def test_invalid_outlier_density_raises(outliers, message):
    with pytest.raises(ValueError, match=message):
        fit_glomo(outliers=outliers)


def test_outliers_with_refine_raises():
    with pytest.raises(ValueError, match="refine=False"):
        fit_glomo(refine=True, outliers=densities.uniform)


@pytest.mark.parametrize("n_objects", ["auto", 2])
def test_reaching_max_objects_warns(n_objects, monkeypatch):
    monkeypatch.setattr(greedy, "MAX_OBJECTS", 1)
    monkeypatch.setattr(glomo, "MAX_OBJECTS", 1)
    with pytest.warns(UserWarning) as records:
        assert len(fit_glomo(n_objects=n_objects).layers_) == 1
    assert "limit of 1 layers" in str(records[-1].message)


def test_reconstruct_subset_matches_full_reconstruction():
    frames = datasets.make_crossing(count=12, pan=2, drift=0.2, scale=0.4).frames
    video = GLOMO(progress=False).fit(frames)
    np.testing.assert_array_equal(video.reconstruct(times=[9, 2]), video.reconstruct()[[9, 2]])


def test_manual_steps_match_greedy_steps():
    frames = layers.to_planes(SCENE.frames)
    frames, settings = (frames - frames.min()) / np.ptp(frames), layers.Settings(n_objects=1)
    steps = list(greedy.greedy_steps(frames, settings))
    background, (tracked,) = steps[len(SCENE.frames) - 1]
    evidence, _ = layers.first_evidence(frames, background, settings.alpha)
    *_, learned = greedy.em_steps(evidence, tracked, settings)
    np.testing.assert_allclose(learned.mask, steps[-1][1][0].mask)
    assert np.abs(learned.mask - tracked.mask).max() > 0.1
