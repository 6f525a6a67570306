"""The SVM's posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.sparse import as_sparse_variable, structured_dot
from scipy import sparse

from bayes_svm.arrays import Column, Matrix, Table, dense
from bayes_svm.data.checks import check_choice, check_positive, encode_labels, row_weights
from bayes_svm.data.words import holds_words
from bayes_svm.features.maps import fit_map, mapped_rows_and_names
from bayes_svm.features.scaling import Scaler
from bayes_svm.models.overrides import Overrides, Priors

POWERS = {"hinge": 1, "squared_hinge": 2}


@dataclass(frozen=True)
class Recipe:
    """What `svm` built, so that `sample` can tell whether the user has changed it since."""

    loss: str
    C: float
    temperature: float
    intercept_scale: float
    scaler: Scaler
    words: sparse.csr_array | None  # X, if it is not among the model's data.
    parts: list[Any]


def _parts(model: pm.Model) -> list[Any]:
    transforms = [model.rvs_to_transforms[variable] for variable in model.free_RVs]
    return [*model.basic_RVs, *model.potentials, *model.deterministics, *transforms]


def unmodified_recipe(model: pm.Model) -> Recipe | None:
    recipe = getattr(model, "svm_recipe", None)
    return recipe if recipe and list(map(id, recipe.parts)) == list(map(id, _parts(model))) else None


def _weighted_sum(features: Matrix, w: Any) -> Any:
    if isinstance(features, np.ndarray):
        return pm.math.dot(pm.Data("X", features, dims=("row", "feature")), w)
    return structured_dot(as_sparse_variable(sparse.csr_matrix(features)), w[:, None])[:, 0]


def svm(
    X: Table,
    y: Column,
    *,
    loss: str = "hinge",
    C: float = 1.0,
    intercept_scale: float = 20.0,
    temperature: float = 1.0,
    sample_weight: Column | None = None,
    feature_map: Any = None,
    scaler: Scaler | None = None,
    priors: Priors | None = None,
) -> pm.Model:
    """posterior ∝ exp(−L / T), with L = ½‖w‖² + b²/(2B²) + C Σ sᵢ max(0, 1 − yᵢ (w·φ(xᵢ) + b)).

    With `loss="squared_hinge"`, each max is squared.
    B is `intercept_scale`, T is `temperature` and s is `sample_weight`. The later of y's two labels is +1.
    With a `scaler`, the penalty is on the standardised columns' weights; `w` and `b` keep the user's units.
    The model has variables `w` and `b`, and data `X` (the features), `y` (±1) and `weight`. A sparse matrix of
    words stays sparse, as a constant in place of `X`.
    """
    check_positive(C=C, intercept_scale=intercept_scale, temperature=temperature)
    check_choice(tuple(POWERS), loss=loss)
    overrides = Overrides(priors, "w", "b")
    mapped, names = mapped_rows_and_names(fit_map(feature_map, X), X)
    features = mapped if holds_words(mapped) else dense(mapped)
    weights = row_weights(sample_weight, features.shape[0])
    classes, labels = encode_labels(y, weights)
    if len(classes) != 2:
        raise ValueError(f"y has {len(classes)} classes. models.svm takes two; BayesianSVC takes more.")
    scaler = scaler or Scaler.identity(len(names))

    with pm.Model(coords={"feature": names, "row": np.arange(len(labels))}) as model:
        signs = pm.Data("y", 2.0 * labels - 1, dims="row")
        cost = C / temperature * pm.Data("weight", weights, dims="row")
        w = overrides.variable("w", pm.Normal, 0, np.sqrt(temperature) / scaler.scale, dims="feature")
        b_mean = -pm.math.dot(scaler.centre, w) if scaler.centre.any() else 0
        b = overrides.variable("b", pm.Normal, b_mean, np.sqrt(temperature) * intercept_scale)
        margin = signs * (_weighted_sum(features, w) + b)
        recorded, opposite = (-cost * pm.math.maximum(1 - x, 0) ** POWERS[loss] for x in (margin, -margin))
        hinge = pm.Potential("hinge", recorded, dims="row")
    # A potential has no pointwise likelihood. Normalised over the two labels, this one does.
    hinge.tag.log_likelihood = recorded - pm.math.logaddexp(recorded, opposite)
    if not priors:
        words = None if isinstance(features, np.ndarray) else features
        model.svm_recipe = Recipe(loss, C, temperature, intercept_scale, scaler, words, _parts(model))
    return model
