"""The methods that the papers compare with: scikit-learn's own, tuned on training data alone."""

import warnings
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from tmgbook.mixture.search import selection
from tmgbook.mixture.validation import calibrate

RELATIVE_FLOORS = (0.001, 0.01, 0.03, 0.1, 0.3)  # fractions of the data's variance
N_FOLDS = 3  # each holds out a third, as the paper does


def flat(images: np.ndarray) -> np.ndarray:
    """Flatten `images` to the (n_samples, n_features) floats that scikit-learn takes."""
    return images.reshape(len(images), -1).astype(float)


def plain_mixture(
    images: np.ndarray, n_clusters: int, random_state: int = 0, groups: np.ndarray | None = None
) -> GaussianMixture:
    """Fit `n_clusters` diagonal Gaussians to `images`: the best of 3 starts from `random_state`.

    The variance floor is selected on a held-out third. Images with the same integer in `groups`
    are held out together.
    """
    rows = flat(images)
    is_held_out = (np.arange(len(rows)) if groups is None else groups) % N_FOLDS == 0

    def score_floor(floor: float) -> float:
        model = _fit_mixture(rows[~is_held_out], n_clusters, floor, random_state)
        return model.score(rows[is_held_out])

    floor = max((fraction * rows.var() for fraction in RELATIVE_FLOORS), key=score_floor)
    return _fit_mixture(rows, n_clusters, floor, random_state, n_init=3)


def nearest_neighbours(images: np.ndarray, labels: np.ndarray) -> Pipeline:
    """Fit k-NN to `images` and `labels`, cross-validating k and the weights. It takes images."""
    grid = {"n_neighbors": [1, 3, 5, 7], "weights": ["uniform", "distance"]}
    return _search_grid(KNeighborsClassifier(), grid, images, labels)


def svm(images: np.ndarray, labels: np.ndarray) -> Pipeline:
    """Fit an RBF SVM to `images` and `labels`, cross-validating gamma and C. It takes images."""
    default_gamma = 1 / (images[0].size * flat(images).var())  # scikit-learn's gamma="scale"
    grid = {"C": [1, 10], "gamma": [default_gamma * factor for factor in (0.5, 1, 2, 4)]}
    return _search_grid(SVC(), grid, images, labels)


class MixtureClassifier(ClassifierMixin, BaseEstimator):
    """Bayes' rule (1), with one plain diagonal mixture for each class. It takes images.

    It is validated as `TMGClassifier` is, on a held-out third that `random_state` seeds: each
    class's number of clusters by likelihood, and the shared floor by log loss.

    Attributes:
        classes_: the sorted labels.
        class_prior_: P(m), the fraction of the training images in each class.
        models_: a `GaussianMixture` for each class, fitted to all of its images.
        variance_floor_: the value added to each variance.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, images: np.ndarray, y: np.ndarray) -> Self:
        """Fit p(x | m) of (1) to `images` and their labels `y`."""
        rows, seed = flat(images), self.random_state
        self.classes_, sizes = _count_classes(y)
        self.class_prior_, rng = sizes / len(rows), np.random.default_rng(seed)
        class_rows = [rng.permutation(rows[np.asarray(y) == label]) for label in self.classes_]
        splits = [np.split(members, [len(members) // N_FOLDS]) for members in class_rows]
        held_out = np.vstack([split[0] for split in splits])
        held_out_labels = np.repeat(np.arange(len(sizes)), sizes // N_FOLDS)

        def compute_log_loss(models: list[GaussianMixture]) -> float:
            log_densities = np.transpose([model.score_samples(held_out) for model in models])
            return calibrate(log_densities, np.log(self.class_prior_), held_out_labels)[1].mean()

        # A TMG's floor applies to both Φ and Ψ, so this one may be twice as high.
        fractions = [*selection.RELATIVE_FLOORS, 2 * selection.RELATIVE_FLOORS[-1]]
        floors = [fraction * rows.var() for fraction in fractions]
        candidates = ([self._select_model(floor, *split) for split in splits] for floor in floors)
        best_models = min(candidates, key=compute_log_loss)
        self.variance_floor_ = best_models[0].reg_covar
        self.models_ = [
            _fit_mixture(members, model.n_components, self.variance_floor_, seed, n_init=3)
            for members, model in zip(class_rows, best_models, strict=True)
        ]
        return self

    def _select_model(self, floor: float, test: np.ndarray, train: np.ndarray) -> GaussianMixture:
        max_clusters = max(1, len(train) // selection.MIN_IMAGES_PER_CLUSTER)
        counts = [count for count in selection.CLUSTER_COUNTS if count <= max_clusters]
        models = [_fit_mixture(train, count, floor, self.random_state) for count in counts]
        return max(models, key=lambda model: model.score(test))

    def predict_proba(self, images: np.ndarray) -> np.ndarray:
        """P(m | x) of (1) for `images`, (count, classes)."""
        log_densities = np.transpose([model.score_samples(flat(images)) for model in self.models_])
        return softmax(log_densities + np.log(self.class_prior_), axis=1)

    def predict(self, images: np.ndarray) -> np.ndarray:
        """The most probable label m of each of `images`."""
        return self.classes_[self.predict_proba(images).argmax(axis=1)]


def _count_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `labels` and their counts. Raises ValueError for a count below `N_FOLDS`."""
    classes, sizes = np.unique(labels, return_counts=True)
    if sizes.min() < N_FOLDS:
        raise ValueError(
            f"Class {classes[sizes.argmin()]} has too few images ({sizes.min()}) to hold out a "
            f"third. Each class needs at least {N_FOLDS}."
        )
    return classes, sizes


def _search_grid(model: BaseEstimator, grid: dict, images: np.ndarray, y: np.ndarray) -> Pipeline:
    _count_classes(y)
    search = GridSearchCV(model, grid, cv=N_FOLDS)
    return make_pipeline(FunctionTransformer(flat), search).fit(images, y)


def _fit_mixture(
    rows: np.ndarray, n_clusters: int, floor: float, seed: int, n_init: int = 1
) -> GaussianMixture:
    settings = {"covariance_type": "diag", "reg_covar": floor, "random_state": seed}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianMixture(n_clusters, n_init=n_init, **settings).fit(rows)
