import numpy as np
import pytest
from scipy.stats import norm

from tmgbook import baselines, datasets, metrics

TRAIN, TEST = datasets.digit_splits()[0]


def fit_mixture_classifier(images, labels):
    return baselines.MixtureClassifier().fit(images, labels)


CLASSIFIERS = [baselines.nearest_neighbours, baselines.svm, fit_mixture_classifier]


def make_blobs(centres, count, seed=0):
    """Images of 2 x 2 that cycle through `centres`, and the index of each image's centre."""
    centre_indices = np.arange(count) % len(centres)
    means = np.array(centres, dtype=float)[centre_indices, None, None]
    return np.random.default_rng(seed).normal(means, 0.1, (count, 2, 2)), centre_indices


@pytest.mark.parametrize("fit", CLASSIFIERS)
def test_baseline_classifies_unseen_digits(fit):
    assert fit(TRAIN.images, TRAIN.labels).score(TEST.images, TEST.labels) > 0.83


@pytest.mark.parametrize("fit", CLASSIFIERS)
def test_class_too_small_to_validate_raises(fit):
    with pytest.raises(ValueError, match="Class 5 has too few images"):
        fit(TRAIN.images[:25], TRAIN.labels[:25])


def test_noisy_labels_get_more_neighbours():
    images, labels = make_blobs([0, 1], 300)
    labels[::5] ^= 1
    assert baselines.nearest_neighbours(images, labels)[-1].best_params_["n_neighbors"] > 1


def test_bimodal_class_gets_several_clusters():
    images, centre_indices = make_blobs([-1, 0, 1], 180)
    labels = np.where(centre_indices == 1, "middle", "ends")
    model = fit_mixture_classifier(images, labels)
    assert model.classes_.tolist() == ["ends", "middle"] and model.models_[0].n_components > 1
    assert (model.predict(make_blobs([-1, 0, 1], 180, seed=1)[0]) == labels).all()


def test_the_mixture_classifier_applies_bayes_rule_with_the_class_priors():
    images, centre_indices = make_blobs([0, 0, 0.1], 90)
    model, rows = (
        fit_mixture_classifier(images, centre_indices == 2),
        baselines.flat(images)[:, None],
    )
    densities = [
        norm.pdf(rows, component.means_, np.sqrt(component.covariances_)).prod(axis=2)
        @ component.weights_
        for component in model.models_
    ]
    joint = np.transpose(densities) * [2 / 3, 1 / 3]
    assert np.allclose(model.predict_proba(images), joint / joint.sum(axis=1, keepdims=True))


def test_a_plain_mixture_finds_separate_blobs():
    images, centre_indices = make_blobs([-1, 1], 60)
    assert (
        metrics.purity(
            centre_indices, baselines.plain_mixture(images, 2).predict(baselines.flat(images))
        )
        == 1
    )
