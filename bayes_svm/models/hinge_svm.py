"""The SVM's posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.sparse import SparseTensorType, as_sparse_variable, structured_dot
from scipy import sparse

from bayes_svm.arrays import Array, Column, Matrix, Table, dense
from bayes_svm.data.checks import check_choice, check_positive, encode_labels, row_weights
from bayes_svm.data.words import holds_words
from bayes_svm.features.basis import Basis
from bayes_svm.features.choice import given_kernel
from bayes_svm.features.kernels import check_kernel_options
from bayes_svm.features.maps import fit_map, mapped_rows_and_names
from bayes_svm.features.reader import ColumnReader
from bayes_svm.features.scaling import Scaler
from bayes_svm.models.graphs import Mark, Rows, Unexplained, Unextended, expose
from bayes_svm.models.kernel_graph import BasisGraph, basis_for
from bayes_svm.models.observed import observe
from bayes_svm.models.overrides import Overrides, Priors
from bayes_svm.models.pseudo_likelihood import POWERS, PseudoLikelihood, normalised_logits

OUTPUTS = {"f": "decision_value", "p": "class_proba"}


@dataclass(frozen=True)
class Recipe:
    """A posterior that the compiled sampler serves."""

    loss: str
    C: float
    temperature: float
    intercept_scale: float
    scaler: Scaler
    basis: Basis | None
    words: sparse.csr_array | None  # X, if it is not among the model's data.


class SVMModel(pm.Model):
    """A model that can tell whether it has been changed since `svm` built it."""

    _built: tuple[Recipe, list[Any]] | None = None

    def follow(self, recipe: Recipe) -> None:
        self._built = recipe, self._parts()

    @property
    def recipe(self) -> Recipe | None:
        unchanged = self._built and list(map(id, self._built[1])) == list(map(id, self._parts()))
        return self._built[0] if self._built and unchanged else None

    def _parts(self) -> list[Any]:
        transforms = [self.rvs_to_transforms[variable] for variable in self.free_RVs]
        return [*self.basic_RVs, *self.potentials, *self.deterministics, *transforms]


def svm(
    X: Table,
    y: Column,
    *,
    kernel: Any = "linear",
    loss: str = "hinge",
    C: float = 1.0,
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 1.0,
    basis_size: int | None = None,
    intercept_scale: float = 20.0,
    temperature: float = 1.0,
    normalized: bool = False,
    sample_weight: Column | None = None,
    feature_map: Any = None,
    scaler: Scaler | None = None,
    priors: Priors | None = None,
    extend: Callable[[Any], Any] | None = None,
) -> pm.Model:
    """posterior ∝ exp(−L / T), with L = ½‖w‖² + b²/(2B²) + C Σ sᵢ ℓ(yᵢ f(xᵢ)) and f(x) = w·φ(x) + b.

    B is `intercept_scale`, T is `temperature` and s is `sample_weight`. The later of two labels is +1. More classes
    get one f each, against the rest.

    Parameters
    ----------
    X, y : numbers of shape (rows, columns), or whatever `feature_map` takes; labels of shape (rows,)
    loss : ℓ, which is "hinge" or "squared_hinge"
    kernel : "linear", "rbf", "poly" or a function. `gamma`, `degree` and `coef0` are as in `BayesianSVC`
    basis_size : how many training rows span a kernel: 300 if None, or 64 with a prior on gamma
    normalized : whether exp(−C·ℓ / T) is divided by its sum over the labels, which makes it a true likelihood
    scaler : standardises the columns. A linear SVM's `w` and `b` keep the user's units
    priors : for "w", "b" and "gamma", and if `normalized`, "C"
    extend : takes f, as (rows,) or (rows, classes), and returns the f that the loss sees. It runs inside the model

    The model has the variables `w` and `b`, the data `X` (the rows, after any `feature_map`), and `decision_value`
    and `class_proba`, which are not stored with the draws. A sparse matrix of words stays sparse, as a constant in
    place of `X`. If `normalized`, the observed `y` holds class numbers. Otherwise the observed variable is `hinge`,
    with the data `y` (±1) and `weight`.
    """
    check_positive(C=C, intercept_scale=intercept_scale, temperature=temperature)
    check_choice(tuple(POWERS), loss=loss)
    if not callable(kernel):
        check_choice(("linear", "rbf", "poly"), kernel=kernel)
    check_kernel_options(gamma, degree, coef0, basis_size)
    overrides = Overrides(priors, "w", "b", "C", *["gamma"] * (kernel in ("rbf", "poly")))
    if "C" in overrides.priors and not normalized:
        raise ValueError(
            "A prior on C needs normalized=True. Without it the likelihood lacks a factor that depends on C, "
            "and only falls as C grows, so the posterior would pull C to 0 whatever the data."
        )
    reader = ColumnReader(fit_map(feature_map, X)).fit(X)
    mapped, names = mapped_rows_and_names(reader.feature_map, X)
    features = mapped if kernel == "linear" and holds_words(mapped) else dense(mapped)
    weights = row_weights(sample_weight, features.shape[0], literal=True)
    classes, labels = encode_labels(y, weights)
    scaler, basis = scaler or Scaler.identity(len(names)), None
    coords = {"feature": names, "class": [str(name) for name in classes]}
    if kernel != "linear":
        Z = dense(scaler.transform(features))
        fitted = given_kernel(kernel, gamma, degree, coef0, Z, weights)
        basis = basis_for(fitted, Z[weights > 0], basis_size, inferred="gamma" in overrides.priors)
        coords |= {"column": names, "feature": [f"basis{j}" for j in range(basis.size)]}

    with SVMModel(coords=coords) as model:
        by_class, sd = ("class",) * (len(classes) > 2), np.sqrt(temperature)
        rows = Mark(Rows(reader, OUTPUTS, bool(basis)))(_rows(features, "column" if basis else "feature"))
        weighing = Scaler.identity(basis.size) if basis else scaler
        w = overrides.variable("w", pm.Normal, 0, sd / weighing.scale, dims=(*by_class, "feature"))
        b_mean = -pm.math.dot(w, weighing.centre) if weighing.centre.any() else 0
        b = overrides.variable("b", pm.Normal, b_mean, sd * intercept_scale, dims=by_class)
        if basis:
            graph = BasisGraph(basis, overrides.variable("gamma", lambda name: None))
            total, unexplained = graph.weighted_sum((rows - floatX(scaler.centre)) / floatX(scaler.scale), w.T)
            f = (total.T + sd * unexplained * Mark(Unexplained())(pt.zeros(()))).T + b
        else:
            f = _weighted_sum(rows, w.T) + b
        f = expose("decision_value", _extended(f, extend), ("row", *by_class))
        cost = overrides.variable("C", lambda name: C) / temperature
        logits = normalised_logits(f, cost, POWERS[loss])
        expose("class_proba", pm.math.softmax(logits, axis=-1) if by_class else pt.sigmoid(logits), ("row", *by_class))
        if normalized:
            observe(pm.Categorical if by_class else pm.Bernoulli, labels, weights, f.shape[0], logit_p=logits)
        else:
            _observe_signs(f, cost, POWERS[loss], labels, weights, len(classes))
    if not (priors or extend or normalized):
        words = None if isinstance(features, np.ndarray) else features
        model.follow(Recipe(loss, C, temperature, intercept_scale, scaler, basis, words))
    return model


def _rows(features: Matrix, columns: str) -> Any:
    pm.modelcontext(None).add_coord("row", length=features.shape[0])
    if isinstance(features, np.ndarray):
        return pm.Data("X", features, dims=("row", columns))
    return as_sparse_variable(sparse.csr_matrix(features))


def _weighted_sum(rows: Any, w: Any) -> Any:
    if not isinstance(rows.type, SparseTensorType):
        return pm.math.dot(rows, w)
    return structured_dot(rows, w) if w.ndim == 2 else structured_dot(rows, w[:, None])[:, 0]


def _extended(f: Any, extend: Callable[[Any], Any] | None) -> Any:
    extended = extend(Mark(Unextended())(f)) if extend else f
    if not isinstance(extended, pt.TensorVariable) or extended.ndim != f.ndim:
        raise ValueError(f"extend must return a tensor shaped like its argument, which has {f.ndim} dimension(s).")
    return extended


def _observe_signs(f: Any, cost: Any, power: int, labels: Array, weights: Array, classes: int) -> None:
    """The labels and weights have a dimension of their own, so that new rows need neither."""
    by_class = ("class",) * (classes > 2)
    positive = labels[:, None] == np.arange(classes) if by_class else labels == 1
    signs = pm.Data("y", 2.0 * positive - 1, dims=("training_row", *by_class))
    weight = pm.Data("weight", weights, dims="training_row")
    weight = weight[:, None] if by_class else weight
    PseudoLikelihood("hinge", f, cost, power, weight, observed=signs, shape=f.shape, dims=("row", *by_class))
