"""The part of a PyMC model in which annotators vote."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_svm.data.votes import Votes
from bayes_svm.models import priors


def observe_votes(votes: Votes, logits: Any) -> Any:
    """Add the annotators to the current model, given the logits (rows, classes) of each row's impression.

    The impression is the class that a row appears to have, and votes are independent given it. Without a trusted
    annotator it is taken to be true. With one, the true class is that annotator's reading of the impression or, for a
    share `redrawn` of the rows, a fresh draw from the logits. It gives the true classes' probabilities.
    """
    classes, crowd, table = len(votes.classes), votes.n_crowd, votes.table[:, : votes.n_crowd].tocoo()
    pm.modelcontext(None).add_coords({"annotator": [str(name) for name in votes.annotators[:crowd]]})
    skill_sd = pt.sqrt(pm.InverseGamma("skill_variance", *priors.SKILL_VARIANCE_PRIOR))
    skill = skill_sd * pm.Normal("skill_raw", dims="annotator")
    log_odds = skill[:, None] + pm.Normal("ease", *priors.EASE_PRIOR, dims="class")
    concentration = pt.full((crowd, 1), pm.LogNormal("concentration", *priors.LOG_CONCENTRATION_PRIOR))
    if votes.audited:
        trusted_skill = pm.Normal("trusted_skill", *priors.TRUSTED_SKILL_PRIOR)
        log_odds = pt.concatenate([log_odds, pt.full((1, classes), trusted_skill)])
        concentration = pt.concatenate([concentration, np.full((1, 1), priors.TRUSTED_CONCENTRATION)])
    shape = len(votes.annotators), classes
    right = pm.Beta("right", concentration * pt.sigmoid(log_odds), concentration * pt.sigmoid(-log_odds), shape=shape)
    mistakes: Any = np.ones((*shape, 1))
    if classes > 2:
        typical = pm.Dirichlet("typical_mistakes", np.ones((classes, classes - 1)))
        mistakes = pm.Dirichlet("mistakes", concentration[..., None] * typical, shape=(*shape, classes - 1))
    others = np.nonzero(1 - np.eye(classes))
    wrong = ((1 - right)[..., None] * mistakes).reshape((shape[0], -1))
    confusion = pm.Deterministic("confusion", (right[..., None] * np.eye(classes))[:, *others].set(wrong))
    evidence = pt.zeros((table.shape[0], classes))[table.row].inc(pt.log(confusion[table.col, :, table.data - 1]))
    proba = pm.math.softmax(logits, axis=1)
    if votes.audited:
        redrawn, audit = pm.Beta("redrawn", *priors.REDRAWN_PRIOR), votes.table[:, crowd:].tocoo()
        true, kept = audit.data - 1, (1 - redrawn) * confusion[crowd]
        evidence = evidence[audit.row].inc(pt.log(kept.T[true] + redrawn * proba[audit.row, true][:, None]))
        proba = pt.dot(proba, kept) + redrawn * proba
    pm.Potential("votes", pt.logsumexp(logits + evidence, axis=1) - pt.logsumexp(logits, axis=1))
    return proba
