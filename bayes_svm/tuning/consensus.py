"""Fitting the SVMs again, to what the votes and the first fit's left-out scores say together."""

from dataclasses import replace

import numpy as np

from bayes_svm.calibration.annotators.voted import Voted, likeliest
from bayes_svm.data.training import RowMap
from bayes_svm.tuning.search import Search
from bayes_svm.tuning.trial import LEAST_WEIGHT, Trial


def on_consensus(search: Search, first: Trial, voted: Voted, row_map: RowMap, rng: np.random.Generator) -> Trial:
    """Each row counts for its likeliest class, by as much as that leads the next.

    Inside the margin, that is the hinge's expected loss under the soft label, up to a constant. The classes are first
    made equally common, or a rare one would seldom lead, and the SVMs would lose sight of it.
    """
    scores = first.linked_density(first.scores)[1].given_scores[row_map.fitted]
    proba = np.zeros((len(search.rows), search.rows.n_classes))
    np.add.at(proba, row_map.fitted, voted.quick_impressions(np.flatnonzero(row_map.took_part), scores, rng))
    proba /= proba.sum(axis=0)
    proba /= proba.sum(axis=1, keepdims=True)
    runner_up, leader = np.sort(proba, axis=1)[:, -2:].T
    trial = replace(search, rows=replace(search.rows, labels=likeliest(proba))).run()
    expansion = replace(trial.expansion, label_weights=np.maximum(leader - runner_up, LEAST_WEIGHT))
    return Trial.run(expansion, trial.hyperparameters, trial.noise, trial.as_start, None)
