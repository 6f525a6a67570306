"""One step of the sampler: the sigmoid, then the impressions, then the audit, then the annotators."""

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.calibration.annotators.marginal import Place, move
from bayes_svm.calibration.annotators.pooling import is_accepted, update_annotators
from bayes_svm.calibration.annotators.rows import draw_impressions, log_confusions
from bayes_svm.calibration.annotators.state import Data, State, Totals
from bayes_svm.models.priors import REDRAWN_PRIOR
from bayes_svm.runtime.jit import compiled

SHARE_STEPS = (-0.7, 0.7)  # In powers of ten. Steps of many sizes suit small audits and large, with no tuning.


@compiled
def run(data: Data, state: State, totals: Totals, shifts: bool, out: Array, rng: np.random.Generator) -> Array:
    """A step for each row of `out`, which gets its `record`. It gives whether each step's move was taken."""
    moved = np.empty(len(out))
    for step in range(len(out)):
        here, moved[step] = move(data, state, shifts, rng)
        draw_impressions(data, state, here.after, rng)
        for j, value in enumerate(record(data, state, here, totals)):
            out[step, j] = value
        if len(state.redrawn):
            _update_audit(data, state, here.before, rng)
        update_annotators(state, len(data.vote_shares), rng)
    return moved


@compiled
def _update_audit(data: Data, state: State, by_score: Array, rng: np.random.Generator) -> None:
    """The share of true classes that follow the score and not the impression; and which do. The rest are counted."""
    audit = np.exp(log_confusions(state.right_odds[-1:], state.log_mistakes[-1:])[0])
    rows, classes, impressions = data.audited_rows, data.audited_classes, state.impression[data.audited_rows]
    if_redrawn = np.array([by_score[classes[j], rows[j]] for j in range(len(rows))])
    if_kept = np.array([audit[impressions[j], classes[j]] for j in range(len(rows))])

    def log_density(share: float) -> float:
        """Of the share's log odds."""
        prior = REDRAWN_PRIOR[0] * np.log(share) + REDRAWN_PRIOR[1] * np.log1p(-share)
        return prior + np.log(share * if_redrawn + (1 - share) * if_kept).sum()

    share = state.redrawn_share[0]
    new = 1 / (1 + (1 / share - 1) * np.exp(rng.standard_normal() * 10 ** rng.uniform(*SHARE_STEPS)))
    if is_accepted(log_density(new) - log_density(share), 0.0, rng):
        state.redrawn_share[0] = share = new
    state.counts[-1].fill(0)
    for j in range(len(rows)):
        state.redrawn[j] = rng.random() * (share * if_redrawn[j] + (1 - share) * if_kept[j]) < share * if_redrawn[j]
        state.counts[-1, impressions[j], classes[j]] += not state.redrawn[j]


@compiled
def record(data: Data, state: State, here: Place, totals: Totals) -> Array:
    """The sigmoid, any audit's matrix, each class's error rate, the share of votes that are wrong, and accuracies."""
    (classes, rows), crowd, audited = here.after.shape, len(data.vote_shares), len(state.redrawn) > 0
    confusion = np.exp(log_confusions(state.right_odds, state.log_mistakes))
    shares, audit = np.full(classes, 0.5 / classes), np.eye(classes)
    for i in range(rows):
        totals.recording[state.impression[i], data.recorded[i]] += 1
        shares[state.impression[i]] += 1
    joint, consensus = np.diag(shares), here.after  # The first is of the true class and the impression.
    if audited:
        redrawn = state.redrawn_share[0]
        kept = (1 - redrawn) * confusion[crowd]
        joint = kept.T * shares + redrawn * (here.before @ here.before.T)
        consensus = kept.T.astype(np.float32) @ here.after + np.float32(redrawn) * here.before
        audit = kept + redrawn * audit
    true_shares, right = joint.sum(axis=1) / joint.sum(), np.zeros((crowd, classes))
    for true in range(classes):
        for i in range(rows):
            totals.consensus[true, i] += consensus[true, i]
        for k in np.flatnonzero(joint[true]):
            given_true = joint[true, k] / joint[true].sum()
            for a in range(crowd):
                right[a, true] += given_true * confusion[a, k, true]
                for vote in range(classes):
                    totals.confusion[a, true, vote] += given_true * confusion[a, k, vote]
    rates, matrix = 1 - data.vote_shares @ right, audit.ravel()[: audit.size * audited]
    return np.concatenate((state.sigmoid, matrix, rates, np.array([rates @ true_shares]), right @ true_shares))
