"""The Platt sigmoid's posterior, with the noisy-label mixture."""

from functools import partial
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.data.checks import encode_labels, row_count, row_mask, row_weights
from bayes_svm.data.scores import ScoreReader
from bayes_svm.models.graphs import Mark, Rows, expose
from bayes_svm.models.noise import Noise, channel_for
from bayes_svm.models.observed import observe
from bayes_svm.models.priors import (
    OFFSET_SD,
    offset_unit,
    platt_parameters,
    score_standardisation,
    slope_from,
    slope_prior,
)


def platt(
    scores: Table,
    y: Column,
    *,
    noise: Noise | None = None,
    verified: Column | None = None,
    sample_weight: Column | None = None,
    increasing: bool = False,
) -> pm.Model:
    """P(true class 1 | f) = 1 / (1 + exp(A·f + B)), and the recorded label is the true one seen through `noise`.

    With more classes, P(k | f) ∝ exp(−A·fₖ − Bₖ). The priors are on standardised scores (`slope_raw`,
    `offset_raw`), so the scores' units do not matter. `increasing` holds A below 0. `verified` marks rows whose
    label is known to be true. The observed `y` holds class numbers; to draw it at new rows, set the data `scores`
    (and `verified`, with noise). `class_logit` and `class_proba` are of the true class, and are not stored.
    """
    weights = row_weights(sample_weight, row_count(scores))
    classes, labels = encode_labels(y, weights)
    reader, binary = ScoreReader.of_columns(scores, classes), len(classes) == 2
    table = reader(scores)
    (centre, scale), channel = score_standardisation(table, labels, weights), channel_for(noise, labels, weights)
    outputs = {"f": "class_logit", "p": "class_proba"} | ({"p_recorded": "recorded_proba"} if channel else {})

    with pm.Model(coords={"class": [str(name) for name in classes]}) as model:
        by_class, dims = (None, ("row",)) if binary else ("class", ("row", "class"))
        data = pm.Data("scores", table[:, 0] if binary else table, dims=dims)
        data = Mark(Rows(partial(_read, reader), outputs))(data)
        slope = slope_from(pm.Normal("slope_raw", *slope_prior(increasing, bool(channel))), increasing, pt)
        offsets = pm.Normal("offset_raw", 0, OFFSET_SD, dims=by_class) * offset_unit(slope)
        A, B = platt_parameters(slope, pt.atleast_1d(offsets), centre, scale, binary)
        logits = -(pm.Deterministic("A", A) * data + pm.Deterministic("B", B, dims=by_class))
        expose("class_logit", logits, dims)
        true = expose("class_proba", pm.math.sigmoid(logits) if binary else pm.math.softmax(logits, axis=-1), dims)
        if channel is None:
            parameter = {"logit_p": logits}
        else:
            rates: Any = channel.known_rates
            if rates is None:
                by_rate = "class" if channel.n_free > 1 else None
                share = pm.Beta("noise_raw", *channel.prior, dims=by_rate)
                rates = pt.atleast_1d(pm.Deterministic("noise_rate", channel.ceiling * share, dims=by_rate))
            checked = pm.Data("verified", row_mask(verified, "verified", len(labels)).astype(int), dims="row")
            transition = channel.transition(rates)
            if binary:
                recorded = transition[0, 1] + (transition[1, 1] - transition[0, 1]) * true
            else:
                recorded, checked = pt.dot(true, transition), checked[:, None]
            parameter = {"p": pt.where(checked, true, expose("recorded_proba", recorded, dims))}
        observe(pm.Bernoulli if binary else pm.Categorical, labels, weights, data.shape[0], **parameter)
    return model


def _read(reader: ScoreReader, scores: Table) -> Array:
    table = reader(scores)
    return table[:, 0] if reader.n_classes == 2 else table
