"""The Platt sigmoid's posterior, with the noisy-label mixture."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_svm.arrays import Column, Table
from bayes_svm.data.checks import encode_labels, row_mask, row_weights
from bayes_svm.data.scores import in_class_order, per_class_scores, score_table
from bayes_svm.models.noise import Noise, channel_for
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
    label is known to be true. The observed `y` holds class numbers; to predict it, set the data `scores` (and
    `verified`, with noise) and the coordinate `row`.
    """
    table = score_table(scores)
    weights = row_weights(sample_weight, len(table))
    classes, labels = encode_labels(y, weights)
    table, binary = per_class_scores(score_table(in_class_order(scores, classes)), len(classes)), len(classes) == 2
    (centre, scale), channel = score_standardisation(table, labels, weights), channel_for(noise, labels, weights)

    with pm.Model(coords={"row": np.arange(len(labels)), "class": [str(name) for name in classes]}) as model:
        by_class = None if binary else "class"
        data = pm.Data("scores", table[:, 0] if binary else table, dims="row" if binary else ("row", "class"))
        slope = slope_from(pm.Normal("slope_raw", *slope_prior(increasing, bool(channel))), increasing, pt)
        offsets = pm.Normal("offset_raw", 0, OFFSET_SD, dims=by_class) * offset_unit(slope)
        A, B = platt_parameters(slope, pt.atleast_1d(offsets), centre, scale, binary)
        pm.Deterministic("A", A)
        pm.Deterministic("B", B, dims=by_class)
        logits = slope * (data - centre) / scale + offsets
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
                true = pm.math.sigmoid(logits)
                recorded = transition[0, 1] + (transition[1, 1] - transition[0, 1]) * true
            else:
                true, checked = pm.math.softmax(logits, axis=-1), checked[:, None]
                recorded = pt.dot(true, transition)
            parameter = {"p": pt.where(checked, true, recorded)}
        family = pm.Bernoulli if binary else pm.Categorical
        family("y", **parameter, observed=labels, shape=data.shape[0], dims="row")
        if (weights != 1).any():
            pm.Potential("copies", (weights - 1) * pm.logp(family.dist(**parameter), labels))
    return model
