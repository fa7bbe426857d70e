import pickle
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV

from tmgbook import TMG, datasets, metrics, mixture, progress, transforms

SHAPES = datasets.make_shapes(count=120, clutter=0.6, random_state=7)
IMAGES = SHAPES.images
ROTATIONS = transforms.affine(angles=[0, 9])
DATA = mixture.prepare(IMAGES, transforms.shifts(2))
START = mixture.random_start(DATA, 3, np.random.default_rng(0))


@pytest.fixture(scope="module")
def tmg():
    return TMG(4, random_state=0).fit(IMAGES)


def test_the_identity_gives_scikit_learns_density():
    model = TMG(3, transforms.identity(), refine=False, random_state=0).fit(IMAGES)
    reference = GaussianMixture(3, covariance_type="diag")
    reference.weights_, reference.means_ = model.weights_, model.means_.reshape(3, -1)
    reference.precisions_cholesky_ = (model.variances_ + model.noise_variance_).reshape(
        3, -1
    ) ** -0.5
    expected = reference.score_samples(IMAGES.reshape(len(IMAGES), -1).astype(float))
    np.testing.assert_allclose(model.score_samples(IMAGES), expected, atol=1e-8)


def test_zero_tol_runs_max_iter_and_logs_the_final_score():
    model = TMG(2, refine=False, max_iter=7, tol=0, random_state=0).fit(IMAGES)
    assert len(model.log_likelihoods_) == 7 and not model.converged_
    assert model.log_likelihoods_[-1] == pytest.approx(model.score(IMAGES))


def test_validation_keeps_the_step_that_generalises_best():
    model = TMG(8, refine=False, tol=0, random_state=0)
    stopped = clone(model).fit(IMAGES[:40], validation=IMAGES[40:])
    steps = len(stopped.log_likelihoods_)
    assert stopped.converged_ and steps < 40
    for max_iter in steps + 1, 40:
        longer = clone(model).set_params(max_iter=max_iter).fit(IMAGES[:40])
        assert stopped.score(IMAGES[40:]) > longer.score(IMAGES[40:])


def test_em_starts_from_init():
    model = TMG(3, init=START, refine=False, max_iter=4, tol=0, variance_floor=0.01).fit(IMAGES)
    step = next(islice(mixture.em_steps(DATA, START, 0.01), 4, None))
    np.testing.assert_allclose(model.parameters_.means, step.parameters.means)


def test_the_default_keeps_the_order_of_its_init(tmg):
    reversed_arrays = {
        name: getattr(tmg.parameters_, name)[::-1] for name in ("weights", "means", "variances")
    }
    model = TMG(4, init=replace(tmg.parameters_, **reversed_arrays)).fit(IMAGES)
    assert np.mean(model.predict(IMAGES) == 3 - tmg.predict(IMAGES)) > 0.98
    assert np.diff(model.objective_).min(initial=0) > -1e-9


def test_random_state_instance_advances():
    state = np.random.RandomState(0)
    first, second, repeated = (
        TMG(2, refine=False, max_iter=1, random_state=random_state).fit(IMAGES).means_
        for random_state in (state, state, np.random.RandomState(0))
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, second)


def test_held_out_proba_is_confident_on_shapes_but_not_on_noise(tmg):
    noise = np.random.default_rng(0).normal(size=(120, 12, 12))
    model = TMG(4, transforms.shifts(1), random_state=0).fit(noise)
    assert model.predict_proba(noise).max(axis=1).mean() > 0.9
    assert model.held_out_proba(noise)[range(120), model.predict(noise)].mean() < 0.75
    assert tmg.held_out_proba(IMAGES)[range(120), tmg.predict(IMAGES)].mean() > 0.95


def test_temporal_samples_follow_the_transitions():
    images = np.eye(25).reshape(25, 5, 5)[np.arange(40) % 5]  # a dot that steps to the right
    model = TMG(1, transforms.all_shifts(), temporal=True, random_state=0).fit(images)
    columns = model.sample(30).reshape(30, -1).argmax(axis=1) % 5
    assert (np.diff(columns) % 5 == 1).all()


def test_restarts_keep_the_most_likely():
    scores = [
        TMG(4, refine=False, n_init=n, random_state=1).fit(IMAGES).score(IMAGES) for n in (1, 6)
    ]
    assert scores[1] > scores[0]


def test_clone_pickle_and_grid_search(tmg):
    copy = pickle.loads(pickle.dumps(tmg))
    np.testing.assert_array_equal(copy.posterior(IMAGES), tmg.posterior(IMAGES))
    np.testing.assert_array_equal(clone(tmg).fit(IMAGES).means_, tmg.means_)
    grid = {"transforms": [transforms.identity(), transforms.shifts(2)]}
    search = GridSearchCV(TMG(2, variance_floor=0.03, random_state=0), grid, cv=2).fit(IMAGES)
    assert len(search.best_params_["transforms"]) == 25


def test_poses_and_align_recover_the_true_shifts(tmg):
    clusters = tmg.predict(IMAGES)
    assert metrics.shift_recovery(SHAPES.shifts, tmg.poses(IMAGES), clusters) > 0.97
    assert tmg.align(IMAGES)[tmg.means_[clusters] > 0.95].mean() > 0.99


@pytest.mark.parametrize("refine", [False, True])
def test_samples_have_the_models_moments(refine):
    def warp_covariance(gamma, phi):
        return np.diag(gamma @ phi) if refine else gamma @ np.diag(phi) @ gamma.T

    model = TMG(2, transforms.affine(angles=[0, 30]), n_factors=2, refine=refine, random_state=0)
    model.fit(IMAGES[:, 2:7, 2:7])
    components = [
        (
            weight / 2,
            gamma @ mean,
            warp_covariance(gamma, phi) + gamma @ loading @ (gamma @ loading).T,
        )
        for weight, mean, phi, loading in zip(
            *list(vars(model.parameters_).values())[:4], strict=True
        )
        for gamma in model.transform_matrices()
    ]
    expected = sum(
        weight * (covariance + np.outer(mean, mean)) for weight, mean, covariance in components
    )
    samples = model.sample(20_000).reshape(-1, 25)
    expected += np.diag(model.noise_variance_.ravel())
    np.testing.assert_allclose(samples.T @ samples / len(samples), expected, atol=0.012)


def test_every_type_and_scale_gives_the_same_fit():
    bytes_ = np.uint8(255 * IMAGES)
    floats = bytes_ / 255
    reference = TMG(4, random_state=0).fit(floats)
    mixed = [*bytes_[:60], *floats[60:]]
    for copy in bytes_, floats.astype(np.float32), bytes_.astype(np.uint16) * 257, mixed:
        np.testing.assert_allclose(
            TMG(4, random_state=0).fit(copy).means_, reference.means_, atol=1e-4
        )
    for scaled in 255 * floats, (floats - floats.mean()) / floats.std(), floats + 1e4:
        clusters = TMG(4, random_state=0).fit(scaled).predict(scaled)
        np.testing.assert_array_equal(clusters, reference.predict(floats))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"refine": False, "variance_floor": 0},
        {"n_factors": 2},
        {"temporal": True},
        {"transforms": transforms.all_shifts(), "n_factors": "auto"},
        {"transforms": ROTATIONS},
    ],
)
@pytest.mark.parametrize(
    "images",
    [
        np.zeros((4, 5, 5)),
        np.full((4, 17, 17, 3), 0.1),
        IMAGES[[0, 0, 0, 1]],
        IMAGES[:3],
        IMAGES[:9, :1, :1],
    ],
    ids=["black", "constant colour", "duplicates", "one image per cluster", "one pixel"],
)
def test_degenerate_images_stay_finite(images, settings):
    model = TMG(3, transforms.shifts(1), random_state=0).set_params(**settings).fit(images)
    for values in (
        *vars(model.parameters_).values(),
        model.posterior(images),
        model.sample(2),
        model.held_out_proba(images),
    ):
        assert np.isfinite(values).all()


@pytest.mark.parametrize(
    ("images", "settings", "message"),
    [
        (np.where(IMAGES > 2, 0, np.nan), {}, "NaN"),
        (IMAGES[0], {}, r"shape \(count, height, width\)"),
        (np.zeros((3, 5, 5, 4)), {}, "alpha"),
        (IMAGES[:0], {}, "no images"),
        ([IMAGES[0], IMAGES[1, :5]], {}, "differ in size"),
        ("path", {}, "load_frames"),
        (IMAGES[:3], {"n_clusters": 4}, "more than the 3 images"),
        (IMAGES, {"n_clusters": 2.5}, "whole number"),
        (IMAGES, {"variance_floor": -1}, "variance_floor"),
        (IMAGES, {"transforms": 2}, "tmgbook.transforms"),
        (np.ones((3, 44, 28)), {"transforms": ROTATIONS, "refine": False}, "refine=True"),
        (np.ones((2, 240, 330)), {"transforms": transforms.all_shifts()}, "240 x 320"),
        (np.ones((3, 44, 28)), {"transforms": transforms.shifts(9), "n_factors": 500}, "factors"),
        (np.ones((3, 2, 2)), {"transforms": transforms.shifts(30), "temporal": True}, "chain"),
        (IMAGES, {"temporal": True, "learn_transform_prior": True}, "chain"),
        (IMAGES, {"tol": -1}, "tol"),
        (IMAGES, {"init": "k-means"}, "mixture.Parameters"),
        (IMAGES, {"init": START}, "init.weights has shape"),
        (IMAGES, {"init": START, "n_clusters": 3, "n_init": 2}, "n_init"),
        (IMAGES, {"init": replace(START, variances=-START.variances), "n_clusters": 3}, "negative"),
    ],
)
def test_invalid_input_raises(images, settings, message):
    with pytest.raises(ValueError, match=message):
        TMG(**settings).fit(images)


def test_wrong_shape_and_unfitted_model_raise(tmg):
    with pytest.raises(ValueError, match=r"training images have shape \(9, 9\)"):
        tmg.predict(IMAGES[:, :8])
    with pytest.raises(NotFittedError):
        TMG().predict(IMAGES)


def test_only_a_long_fit_shows_progress(capsys, monkeypatch):
    TMG(refine=False, max_iter=2).fit(IMAGES)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "DISPLAY_DELAY", 0)
    TMG(refine=False, max_iter=2).fit(IMAGES)
    assert "TMG" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
def test_images_on_another_scale_warn(tmg):
    tmg.predict(IMAGES[:1])
    for images in 255 * IMAGES, IMAGES / 255, IMAGES + 10:
        with pytest.warns(UserWarning, match="Use one scale for both"):
            tmg.predict(images)
