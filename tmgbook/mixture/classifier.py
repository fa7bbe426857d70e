"""Classification by Bayes' rule (1), with one TMG for each class."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from tmgbook.checks import Seed, check_count, make_generator
from tmgbook.mixture.em import e_step
from tmgbook.mixture.emissions import select_emissions
from tmgbook.mixture.model import Data, prepare, prepare_like
from tmgbook.mixture.search import selection
from tmgbook.mixture.search.cross_validation import list_factor_counts
from tmgbook.mixture.search.initializer import parse_floor
from tmgbook.mixture.search.selection import RELATIVE_FLOORS, ClassData
from tmgbook.mixture.tmg import TMG
from tmgbook.parallel import parallel_map
from tmgbook.pickling import VersionedPickleMixin
from tmgbook.progress import create_progress_bar
from tmgbook.transforms import Transforms, shear_shifts


@dataclass(eq=False, repr=False)
class TMGClassifier(VersionedPickleMixin, ClassifierMixin, BaseEstimator):
    """One generative model for each class (Frey and Jojic, section 6).

    Each parameter that is "auto" is selected with a third of each class's images held out. The
    final models are then fitted to all images.

    Args:
        transforms: a set from `tmgbook.transforms`. None means `shear_shifts()`.
        n_clusters: C per class. "auto" chooses it for each class, by held-out likelihood.
        n_factors: K, the same for every class. The paper's model has 0.
        variance_floor: ε, the same for every class.
        priors: P(m), as a weight for each label. None uses the training frequencies.
        refine: False is the paper's method: one EM run from a random start. True starts from
            aligned images and, when `n_clusters` is "auto", averages five fits, of C clusters
            and up, into one larger mixture. It also calibrates the probabilities.
        random_state: a seed for the held-out thirds and the starts.
        progress: whether a fit that takes more than three seconds shows a bar.

    Attributes:
        classes_: the labels, sorted if they can be, in the order of `predict_proba`'s columns.
        models_: a fitted `TMG` for each label.
        n_clusters_: C for each label.
        class_counts_: the number of training images for each label.
        n_factors_: the K that was used.
        variance_floor_: the floor that was used.
        temperature_: the divisor of log p(x | m) in `predict_proba`. It is 1 unless `refine`.
    """

    transforms: Transforms | None = None
    n_clusters: int | str = "auto"
    n_factors: int | str = "auto"
    _: KW_ONLY
    variance_floor: float | str = "auto"
    priors: Mapping[Any, float] | None = None
    refine: bool = True
    random_state: Seed = None
    progress: bool = True

    def fit(self, images: ArrayLike, y: Iterable[Hashable]) -> Self:
        """Fit p(x | m) of (1) to `images` and their labels `y`, of any hashable type."""
        check_count("n_clusters", self.n_clusters, 1, auto=True)
        check_count("n_factors", self.n_factors, 0, auto=True)
        transforms = shear_shifts() if self.transforms is None else self.transforms
        data = prepare(images, transforms)
        members: dict[Hashable, list[int]] = {}
        for index, label in enumerate(_validate_labels(y, len(data.pixels))):
            members.setdefault(label, []).append(index)
        rngs = make_generator(self.random_state).spawn(len(members))
        classes = [
            self._split_class(label, data.subset(np.array(rows)), rng)
            for (label, rows), rng in zip(members.items(), rngs, strict=True)
        ]
        floor = parse_floor(self.variance_floor, data)
        floors = [floor] if floor else [fraction * data.variance for fraction in RELATIVE_FLOORS]
        n_clusters = None if self.n_clusters == "auto" else int(self.n_clusters)
        max_clusters = selection.count_max_clusters(n_clusters, self.refine)
        if self.n_factors == "auto":
            median_class = sorted(classes, key=lambda c: len(c.full.pixels))[len(classes) // 2]
            factor_counts = list_factor_counts(median_class.full, 1, max_clusters)[::-1]
        else:
            factor_counts = [int(self.n_factors)]
        select_emissions(data, max_clusters, factor_counts[0], self.refine)  # checks the size

        with create_progress_bar("TMGClassifier", 1 + len(classes), self.progress) as bar:
            n_factors, floor, temperature = selection.select_hyperparameters(
                classes, factor_counts, floors, n_clusters
            )
            bar.update()
            fit_class = partial(self._fit_class, transforms, n_factors, floor)
            fits = parallel_map(fit_class, classes, progress_callback=bar.update)
        self.transforms_ = transforms.sized(data.operator.image_shape)
        self.n_factors_, self.variance_floor_, self.input_scale_ = n_factors, floor, data.scale
        self.temperature_ = temperature if self.refine else 1.0
        self.n_clusters_ = {label: fit[0] for label, fit in zip(members, fits, strict=True)}
        self.models_ = {label: fit[1] for label, fit in zip(members, fits, strict=True)}
        self.class_counts_ = {label: len(rows) for label, rows in members.items()}
        return self

    def add_class(self, images: ArrayLike, label: Hashable) -> Self:
        """Fit a new class `label` to `images`, with the fitted ε and K. No other is refitted."""
        data = self._prepare_images(images)
        if label in self.models_:
            raise ValueError(f"label must be new, but there is already a class {label!r}.")
        class_data = self._split_class(label, data, make_generator(self.random_state))
        fit = self._fit_class(self.transforms_, self.n_factors_, self.variance_floor_, class_data)
        self.n_clusters_[label], self.models_[label] = fit
        self.class_counts_[label] = len(data.pixels)
        return self

    def _split_class(self, label: Hashable, data: Data, rng: np.random.Generator) -> ClassData:
        if self.n_clusters != "auto" and int(self.n_clusters) > len(data.pixels):
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the {len(data.pixels)} images of class "
                f'{label!r}. Lower n_clusters, or use "auto".'
            )
        if self.priors is not None and not 0 < self.priors.get(label, 0) < np.inf:
            raise ValueError(f"priors must have a finite positive weight for class {label!r}.")
        return ClassData(data, rng, self.refine)

    def _fit_class(
        self, transforms: Transforms, n_factors: int, floor: float, data: ClassData
    ) -> tuple[int, TMG]:
        is_auto = self.n_clusters == "auto"
        n_clusters = data.select_n_clusters(n_factors, floor) if is_auto else int(self.n_clusters)
        if is_auto and self.refine:
            parameters = data.fit_ensemble(n_clusters, n_factors, floor)
        else:
            parameters = data.fit(data.full, floor, (n_clusters, n_factors), self.refine)
        model = TMG(len(parameters.weights), transforms, n_factors=n_factors, variance_floor=floor)
        return n_clusters, model.adopt(parameters, transforms, data.full.operator.image_shape)

    @property
    def classes_(self) -> np.ndarray:
        labels = list(self.models_)
        with suppress(TypeError):
            labels = sorted(labels)  # type: ignore[type-var]
        if len({type(label) for label in labels}) == 1 and np.isscalar(labels[0]):
            return np.array(labels)
        return np.fromiter(labels, dtype=object)  # np.array would turn 1 and "a" into strings

    @property
    def class_prior_(self) -> np.ndarray:
        """P(m), in the order of `classes_`."""
        weights = self.class_counts_ if self.priors is None else self.priors
        ordered = np.array([weights[label] for label in self.classes_.tolist()])
        return ordered / ordered.sum()

    def predict_joint_log_proba(self, images: ArrayLike) -> np.ndarray:
        """log P(m) p(x | m) of (1) for `images`, (count, classes)."""
        data, models = self._prepare_images(images), map(self.models_.get, self.classes_.tolist())
        scores = parallel_map(lambda tmg: e_step(data, tmg.parameters_).log_likelihoods, models)
        return np.transpose(scores) + np.log(self.class_prior_)

    def predict_proba(self, images: ArrayLike) -> np.ndarray:
        """P(m | x) of (1) for `images`, (count, classes), calibrated by `temperature_`."""
        log_prior = np.log(self.class_prior_)
        log_densities = self.predict_joint_log_proba(images) - log_prior
        return softmax(log_densities / self.temperature_ + log_prior, axis=1)

    def predict(self, images: ArrayLike) -> np.ndarray:
        """The most probable label m of each of `images`."""
        best = self.predict_proba(images).argmax(axis=1)
        return self.classes_[best]

    def score(self, images: ArrayLike, y: Iterable[Hashable], sample_weight: Any = None) -> float:
        """The accuracy on `images` against the labels `y`, weighted by `sample_weight`."""
        predicted = self.predict(images).tolist()
        expected = _validate_labels(y, len(predicted))
        is_correct = [a == b for a, b in zip(predicted, expected, strict=True)]
        return float(np.average(is_correct, weights=sample_weight))

    def _prepare_images(self, images: ArrayLike) -> Data:
        check_is_fitted(self)
        shape = next(iter(self.models_.values())).noise_variance_.shape
        return prepare_like(images, self.transforms_, shape, self.input_scale_)


def _validate_labels(y: Iterable[Hashable], n_images: int) -> list[Hashable]:
    column = np.asarray(y) if hasattr(y, "__array__") else None
    if column is not None and column.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 3
        )
        y = column[:, 0]
    labels = [label.item() if isinstance(label, np.generic) else label for label in y]
    if len(labels) != n_images:
        raise ValueError(f"Got {n_images} images but {len(labels)} labels in y; they must match.")
    if not all(isinstance(label, Hashable) and label == label for label in labels):
        raise ValueError("y contains NaN, a list or an array. Use numbers, strings or tuples.")
    fractions = {label for label in labels if isinstance(label, float) and not label.is_integer()}
    if len(fractions) > max(2, n_images / 2):
        raise ValueError("Unknown label type: continuous. y must contain discrete classes.")
    return labels
