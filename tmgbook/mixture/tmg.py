"""The TMG as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from tmgbook.checks import Seed, check_count, make_generator
from tmgbook.mixture.em import Step, e_step, em_steps
from tmgbook.mixture.model import Data, Parameters, Prior, Scale, prepare, prepare_like
from tmgbook.mixture.operator import get_operator
from tmgbook.mixture.sampling import sample_images
from tmgbook.mixture.search.cross_validation import MAX_FOLDS, cross_validate
from tmgbook.mixture.search.estimation import Estimator
from tmgbook.mixture.search.initializer import Initializer
from tmgbook.mixture.search.prior import learn_prior
from tmgbook.mixture.validation import calibrate
from tmgbook.pickling import VersionedPickleMixin
from tmgbook.progress import create_progress_bar
from tmgbook.transforms import MAX_ENTRIES, Transforms, shifts

# After a search, further EM iterations mostly make clusters more compact and less like classes.
DEFAULT_TOL, TOL_AFTER_SEARCH = 1e-4, 2e-3
MAX_ITER_NO_CHANGE = 3  # iterations without a gain on the validation images
EXPECTED_PROPOSALS = 12  # for the progress bar; each costs about two EM iterations


@dataclass(eq=False, repr=False)
class TMG(VersionedPickleMixin, DensityMixin, BaseEstimator):
    """A transformed mixture of Gaussians (Frey and Jojic, 1999).

    Args:
        n_clusters: the number of clusters, C.
        transforms: a set from `tmgbook.transforms`. None means `shifts(2)`.
        n_factors: K, the number of linear deformations of each cluster. The paper's model has 0.
            "auto" chooses it by cross-validation.
        variance_floor: ε, the minimum of Φ and of Ψ. "auto" learns it, if `refine`.
        learn_transform_prior: whether to apply update (14). Otherwise p is uniform.
        temporal: whether the images are the frames of a video, in order. A Markov chain then
            links each frame's cluster and pose to those of the previous frame.
        refine: whether to search for a good start, learn a prior on Φ, add Φ's noise after the
            warp, and add a gain or a fixed pattern if needed. False is the paper's algorithm.
        init: `mixture.Parameters` to start from, instead of the search or the random start.
        n_init: the number of independent fits. The most likely is kept.
        max_iter: the maximum number of EM iterations in the final run.
        tol: stop when an iteration gains less than this, in nats per pixel. 0 never stops early.
            "auto" is 0.002 after a search, and otherwise 0.0001.
        random_state: a seed for the start and for `sample`.
        progress: whether a fit that takes more than three seconds shows a bar.

    Attributes:
        weights_: π, (C,).
        means_: μ, `(C, *latent_shape)`.
        variances_: the diagonals of Φ, shaped as `means_`.
        loadings_: Λ, `(C, K, *latent_shape)`.
        gain_loadings_: the factor for an image's brightness, `(C, 0 or 1, *latent_shape)`.
        fixed_pattern_: o, which does not move with the object, shaped as one image. Often zero.
        n_factors_: the K that was used.
        noise_variance_: the diagonal of Ψ, shaped as one image.
        transform_prior_: p, (L,).
        transforms_: the set that was used.
        variance_floor_: the floor that was used.
        log_likelihoods_: the mean per training image, after each iteration of the final run.
        objective_: the same, plus the log prior per image. EM never decreases it.
        switches_, steps_: if `temporal`, the chain's transitions, as in `mixture.Parameters`.
        converged_: whether `tol` or the validation images ended that run.
    """

    n_clusters: int = 1
    transforms: Transforms | None = None
    _: KW_ONLY
    n_factors: int | str = 0
    variance_floor: float | str = "auto"
    learn_transform_prior: bool = False
    temporal: bool = False
    refine: bool = True
    init: Parameters | None = None
    n_init: int = 1
    max_iter: int = 40
    tol: float | str = "auto"
    random_state: Seed = None
    progress: bool = True

    def fit(self, images: ArrayLike, y: Any = None, validation: ArrayLike | None = None) -> Self:
        """Fit to `images` by EM, with the updates (10)-(14). `y` is ignored.

        With `validation` images, stop early and keep the iteration under which they are likeliest.
        """
        for name in "n_clusters", "n_init", "max_iter":
            check_count(name, getattr(self, name), 1)
        if self.tol != "auto" and not (isinstance(self.tol, Real) and float(self.tol) >= 0):
            raise ValueError(f'tol must be "auto" or a number >= 0; got {self.tol!r}.')
        if self.temporal and self.learn_transform_prior:
            raise ValueError("learn_transform_prior must be False with temporal=True's chain.")
        if self.init is not None and self.n_init > 1:
            raise ValueError(f"n_init must be 1 when init is given; got n_init={self.n_init}.")
        transforms = shifts(2) if self.transforms is None else self.transforms
        data = prepare(images, transforms)
        shape, rng = data.operator.image_shape, make_generator(self.random_state)
        held_out = None if validation is None else prepare_like(validation, transforms, shape)
        settings = self.n_clusters, self.n_factors, self.variance_floor, self.temporal, self.refine
        initializer, runs = Initializer(data, transforms, *settings, rng), []
        total = self.n_init * (self.max_iter + 2 * EXPECTED_PROPOSALS * self.refine)
        with create_progress_bar("TMG", total, self.progress) as bar:
            for _ in range(self.n_init):
                start, prior = initializer.initialize_model(self.init, lambda: bar.update(2))
                runs.append((*self._run_em(data, start, prior, held_out, bar.update), prior.floor))
        best_run = max(runs, key=lambda run: run[0])
        parameters, history, self.converged_, self.variance_floor_ = best_run[1:]
        self.log_likelihoods_, self.objective_ = np.transpose(history)
        self.adopt(parameters, transforms, shape).input_scale_ = data.scale
        return self

    def fit_predict(self, images: ArrayLike, y: Any = None) -> np.ndarray:
        """Fit to `images`, and return the most probable cluster of each. `y` is ignored."""
        return self.fit(images).predict(images)

    def _run_em(
        self, data: Data, start: Parameters, prior: Prior, held_out: Data | None, callback: Callable
    ) -> tuple[float, Parameters, list[tuple[float, float]], bool]:
        """Return (score, parameters, history, converged). `callback` follows each iteration."""

        def compute_scores(step: Step) -> tuple[float, float]:
            log_prior = prior.log_density(step.parameters.variances)
            return step.score, step.score + log_prior / len(data.pixels)

        is_after_search = self.refine and self.init is None and not self.temporal
        auto_tol = TOL_AFTER_SEARCH if is_after_search else DEFAULT_TOL
        min_gain = (auto_tol if self.tol == "auto" else float(self.tol)) * data.pixels.shape[1]
        steps = em_steps(data, start, prior, self.learn_transform_prior)
        history = [compute_scores(next(steps))]
        best_model, best_score, best_iteration = start, -np.inf, 0
        for iteration, step in enumerate(islice(steps, self.max_iter), 1):
            callback()
            history.append(compute_scores(step))
            score = step.score if held_out is None else e_step(held_out, step.parameters).score
            if held_out is None or score > best_score:
                best_model, best_score, best_iteration = step.parameters, score, iteration
            gain = abs(history[-1][1] - history[-2][1])
            if converged := gain < min_gain or iteration - best_iteration >= MAX_ITER_NO_CHANGE:
                break
        return best_score, best_model, history[1 : best_iteration + 1], converged

    def adopt(self, parameters: Parameters, transforms: Transforms, shape: tuple[int, ...]) -> Self:
        """Set the fitted attributes from `parameters`, for `transforms` and images of `shape`."""
        latent = get_operator(transforms, shape).latent_shape
        self.transforms_ = transforms.sized(shape)
        self.n_factors_ = parameters.loadings.shape[2] - parameters.has_gain
        self.weights_, self.transform_prior_ = parameters.weights, parameters.transform_prior
        self.means_ = parameters.means.reshape(-1, *latent)
        self.variances_ = parameters.variances.reshape(-1, *latent)
        loadings = parameters.loadings.mT.reshape(*parameters.loadings.shape[::2], *latent)
        self.loadings_, self.gain_loadings_ = np.split(loadings, [self.n_factors_], axis=1)
        self.fixed_pattern_ = np.resize(parameters.fixed_pattern, shape)
        self.noise_variance_ = parameters.noise_variance.reshape(shape)
        self.switches_, self.steps_ = parameters.switches, parameters.steps
        self.after_warp_ = parameters.after_warp
        self.input_scale_: Scale | None = None
        return self

    @property
    def parameters_(self) -> Parameters:
        """The fitted parameters, flattened for the functions of `tmgbook.mixture`."""
        check_is_fitted(self)
        means = self.means_.reshape(len(self.weights_), -1)
        loadings = np.concat([self.loadings_, self.gain_loadings_], axis=1)
        return Parameters(
            self.weights_,
            means,
            self.variances_.reshape(means.shape),
            loadings.reshape(*loadings.shape[:2], means.shape[1]).mT,
            self.noise_variance_.ravel(),
            self.transform_prior_,
            self.after_warp_,
            self.switches_,
            self.steps_,
            self.fixed_pattern_.ravel(),
            bool(self.gain_loadings_.size),
        )

    def infer(self, images: ArrayLike) -> Step:
        """Run one E-step, (6) and (16), on `images`."""
        model, shape = self.parameters_, self.noise_variance_.shape
        return e_step(prepare_like(images, self.transforms_, shape, self.input_scale_), model)

    def posterior(self, images: ArrayLike) -> np.ndarray:
        """P(c, l | x) of (16) for `images`, (count, C, L)."""
        return self.infer(images).posterior

    def predict_proba(self, images: ArrayLike) -> np.ndarray:
        """P(c | x) for `images`: (16) summed over l, (count, C)."""
        return self.infer(images).memberships

    def held_out_proba(self, images: ArrayLike) -> np.ndarray:
        """Cross-validated and calibrated P(c | x) for `images`, (count, C).

        `predict_proba` is nearly always 0 or 1 for a training image, even one of pure noise. Here
        the clusters are re-estimated from four fifths of `images` and score the other fifth. A
        temperature then calibrates the probabilities against the labels of `predict`.
        """
        step = self.infer(images)
        data = Data(step.data.pixels - step.parameters.fixed_pattern, step.data.operator)
        structure = self.n_factors_, step.parameters.has_gain
        estimator = Estimator(len(self.weights_), learn_prior(data, step.best_pairs), *structure)
        scores = cross_validate(data, step.best_pairs, estimator, MAX_FOLDS).cluster_scores
        return softmax(scores / calibrate(scores, 0, step.best_pairs[0])[0], axis=1)

    def predict(self, images: ArrayLike) -> np.ndarray:
        """The most probable cluster c of each of `images`."""
        return self.infer(images).best_pairs[0]

    def score_samples(self, images: ArrayLike) -> np.ndarray:
        """log p(x) of (6) for each of `images`."""
        return self.infer(images).log_likelihoods

    def score(self, images: ArrayLike, y: Any = None) -> float:
        """The mean of log p(x) of (6) over `images`. `y` is ignored."""
        return self.infer(images).score

    def poses(self, images: ArrayLike) -> np.ndarray:
        """The most probable transformation l of each of `images`, as a row of `transforms_.poses`.

        A pose is relative to the cluster's mean, which may itself be off centre.
        """
        transform_indices = self.infer(images).best_pairs[1]
        return self.transforms_.poses[transform_indices]

    def align(self, images: ArrayLike) -> np.ndarray:
        """Map `images` to the latent frame by their inverse poses, `(count, *latent_shape)`.

        The cluster's mean fills the pixels that were outside the frame.
        """
        step = self.infer(images)
        clusters, transform_indices = step.best_pairs
        latent = step.data.operator.unwarp_images(step.data.pixels, transform_indices)
        for image, cluster in zip(latent, clusters, strict=True):
            np.copyto(image, step.parameters.means[cluster], where=np.isnan(image))
        return latent.reshape(-1, *self.means_.shape[1:])

    def transform_matrices(self) -> list[sparse.csr_array]:
        """The L matrices Γ_l of (3), from a row-major latent image to a row-major observed one."""
        check_is_fitted(self)
        if (n_rows := len(self.transforms_) * self.noise_variance_.size) > MAX_ENTRIES:
            raise ValueError(f"Cannot list {n_rows:,} rows. Index transforms_.for_images(shape).")
        return list(get_operator(self.transforms_, self.noise_variance_.shape).gammas)

    def sample(self, count: int = 1, random_state: Seed = None) -> np.ndarray:
        """Draw `count` images by (4). `random_state` defaults to the model's."""
        check_count("count", count, 1)
        model, shape = self.parameters_, self.noise_variance_.shape
        rng = make_generator(self.random_state if random_state is None else random_state)
        operator = get_operator(self.transforms_, shape)
        return sample_images(model, operator, count, rng).reshape(-1, *shape)
