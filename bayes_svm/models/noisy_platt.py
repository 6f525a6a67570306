"""The Platt sigmoid's posterior, with the noisy-label mixture."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.data.checks import encode_labels, row_count, row_mask, row_weights
from bayes_svm.data.scores import ScoreReader
from bayes_svm.data.votes import Votes, refuse_beside_votes
from bayes_svm.models.annotators import observe_votes
from bayes_svm.models.graphs import Mark, Rows, expose
from bayes_svm.models.noise import Annotators, Noise, channel_for, named_rates
from bayes_svm.models.observed import observe
from bayes_svm.models.priors import (
    OFFSET_SD,
    offset_unit,
    platt_parameters,
    score_standardisation,
    slope_from,
    slope_prior,
)

OUTPUTS = {"f": "class_logit", "p": "class_proba"}


def platt(
    scores: Table,
    y: Column,
    *,
    noise: Noise | None = None,
    verified: Column | None = None,
    sample_weight: Column | None = None,
    increasing: bool = False,
    classes: Column | None = None,
) -> pm.Model:
    """P(true class 1 | f) = 1 / (1 + exp(A·f + B)), and the recorded label is the true one seen through `noise`.

    With more classes, P(k | f) ∝ exp(−A·fₖ − Bₖ). The priors are on standardised scores (`slope_raw`,
    `offset_raw`), so the scores' units do not matter.

    Parameters
    ----------
    scores, y : of shape (rows,) or (rows, classes); labels of shape (rows,), or votes of shape (rows, annotators)
    verified : (rows,) of bool. True marks a label that is known to be right
    sample_weight : (rows,). A weight counts as that many copies of a row
    increasing : whether A is held below 0
    classes : all of them, if y lacks some

    The observed `y` holds class numbers; to draw it at new rows, set the data `scores` (and `verified`, with noise).
    `class_logit` and `class_proba` are of the true class, and are not stored. With `Annotators`, y is a table of
    votes, their likelihood is the potential `votes`, and `confusion` holds each annotator's matrix.
    """
    if isinstance(noise, Annotators):
        refuse_beside_votes(sample_weight, verified)
        votes = Votes.read(y, noise.trusted, row_count(scores))
        votes = votes if classes is None else votes.among(np.asarray(classes))
        table, voted = ScoreReader.of_columns(scores, votes.classes)(scores), 1.0 * (votes.by_row > 0)
        return voted_platt(scores, votes, increasing, *score_standardisation(table, votes.by_class.argmax(1), voted))
    weights = row_weights(sample_weight, row_count(scores))
    names, labels = encode_labels(y, weights, classes)
    reader, binary = ScoreReader.of_columns(scores, names), len(names) == 2
    table, channel = reader(scores), channel_for(noise, labels, weights, len(names))
    outputs, dims = OUTPUTS | ({"p_recorded": "recorded_proba"} if channel else {}), _dims(reader)

    with pm.Model(coords={"class": [str(name) for name in names]}) as model:
        standardisation = score_standardisation(table, labels, weights)
        logits = _logits(reader, table, outputs, increasing, bool(channel), *standardisation)
        true = expose("class_proba", pm.math.sigmoid(logits) if binary else pm.math.softmax(logits, axis=-1), dims)
        if noise is None or channel is None:
            parameter = {"logit_p": logits}
        else:
            rates: Any = channel.known_rates
            if rates is None:
                share = pm.Beta("noise_raw", *channel.prior, dims="class" if channel.n_free > 1 else None)
                for name, value in named_rates(noise, pt.atleast_1d(channel.ceiling * share), channel.n_free).items():
                    rates = pt.atleast_1d(pm.Deterministic(name, value, dims="class" if value.ndim else None))
            checked = pm.Data("verified", row_mask(verified, "verified", len(labels)).astype(int), dims="row")
            transition = channel.transition(rates)
            if binary:
                recorded = transition[0, 1] + (transition[1, 1] - transition[0, 1]) * true
            else:
                recorded, checked = pt.dot(true, transition), checked[:, None]
            parameter = {"p": pt.where(checked, true, expose("recorded_proba", recorded, dims))}
        observe(pm.Bernoulli if binary else pm.Categorical, labels, weights, model["scores"].shape[0], **parameter)
    return model


def voted_platt(scores: Table, votes: Votes, increasing: bool, centre: float, scale: float) -> pm.Model:
    """`platt` for votes that have been read, given what standardises the scores."""
    reader = ScoreReader.of_columns(scores, votes.classes)
    with pm.Model(coords={"class": [str(name) for name in votes.classes]}) as model:
        logits = _logits(reader, reader(scores), OUTPUTS, increasing, True, centre, scale)
        logits = pt.stack([0 * logits, logits], axis=1) if reader.n_classes == 2 else logits
        true = observe_votes(votes, logits)
        expose("class_proba", true[:, 1] if reader.n_classes == 2 else true, _dims(reader))
    return model


def _logits(
    reader: ScoreReader,
    table: Array,
    outputs: dict[str, str],
    increasing: bool,
    noisy: bool,
    centre: float,
    scale: float,
) -> Any:
    """Add the scores and the sigmoid to the current model."""
    binary = reader.n_classes == 2
    by_class = None if binary else "class"
    data = pm.Data("scores", table[:, 0] if binary else table, dims=_dims(reader))
    data = Mark(Rows(partial(_read, reader), outputs))(data)
    slope = slope_from(pm.Normal("slope_raw", *slope_prior(increasing, noisy)), increasing, pt)
    offsets = pm.Normal("offset_raw", 0, OFFSET_SD, dims=by_class) * offset_unit(slope)
    A, B = platt_parameters(slope, pt.atleast_1d(offsets), centre, scale, binary)
    logits = -(pm.Deterministic("A", A) * data + pm.Deterministic("B", B, dims=by_class))
    expose("class_logit", logits, _dims(reader))
    return logits


def _dims(reader: ScoreReader) -> tuple[str, ...]:
    return ("row",) if reader.n_classes == 2 else ("row", "class")


def _read(reader: ScoreReader, scores: Table) -> Array:
    table = reader(scores)
    return table[:, 0] if reader.n_classes == 2 else table
