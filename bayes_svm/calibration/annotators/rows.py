"""The passes over the rows. Arrays are (classes, rows) in single precision, so that the inner loops vectorise."""

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.calibration.annotators.state import Data, State
from bayes_svm.runtime.jit import compiled, quick_exp

FLOOR = 32.0  # On how unlikely a vote or a class is, in logits.
PRODUCT_ROWS = 100  # So many normalisers, each at most the number of classes, can be multiplied without overflow.


@compiled
def log_confusions(right_odds: Array, log_mistakes: Array) -> Array:
    """log P(vote | impression), as (annotators, impression, vote)."""
    logs = np.empty_like(log_mistakes)
    for a, k in np.ndindex(right_odds.shape):
        log_wrong = -np.logaddexp(0.0, right_odds[a, k])
        for vote in range(logs.shape[2]):
            logs[a, k, vote] = max(log_wrong + (right_odds[a, k] if vote == k else log_mistakes[a, k, vote]), -FLOOR)
    return logs


@compiled
def summed_by_row(data: Data, values: Array) -> Array:
    """Over each row's votes, from values of shape (annotators, impression, vote)."""
    classes, rows = data.scores.shape
    sums = np.empty((classes, rows), np.float32)
    for k in range(0, classes, 2):  # Two classes share each pass over the votes.
        other = min(k + 1, classes - 1)
        first, second = values[:, k].ravel().astype(np.float32), values[:, other].ravel().astype(np.float32)
        for i in range(rows):
            of_first = of_second = np.float32(0)
            vote = data.starts[i]
            while vote < data.starts[i + 1]:  # A `for` loop is vectorised, which only slows a few votes.
                of_first, of_second = of_first + first[data.cells[vote]], of_second + second[data.cells[vote]]
                vote += np.uint64(1)
            sums[k, i], sums[other, i] = of_first, of_second
    return sums


@compiled
def evidence_of(data: Data, state: State, right_odds: Array) -> Array:
    """The log likelihood of each row's votes and audit, under each impression."""
    logs = log_confusions(right_odds, state.log_mistakes)
    evidence = summed_by_row(data, logs)
    for j in np.flatnonzero(~state.redrawn):
        for k in range(len(evidence)):
            evidence[k, data.audited_rows[j]] += logs[-1, k, data.audited_classes[j]]
    return evidence


@compiled
def normalise(logits: Array) -> float:
    """The softmax, in place. It gives the sum of the rows' log normalisers."""
    top, mass = logits[0].copy(), np.zeros(logits.shape[1], np.float32)
    for k in range(1, len(logits)):
        for i in range(len(top)):
            top[i] = logits[k, i] if logits[k, i] > top[i] else top[i]
    for k in range(len(logits)):
        for i in range(len(top)):
            odds = quick_exp(logits[k, i] - top[i])
            logits[k, i] = odds
            mass[i] += odds
    for k in range(len(logits)):
        for i in range(len(top)):
            logits[k, i] /= mass[i]
    total = 0.0
    for start in range(0, len(top), PRODUCT_ROWS):
        product, tops, masses = 1.0, top[start : start + PRODUCT_ROWS], mass[start : start + PRODUCT_ROWS]
        for i in range(len(tops)):
            product *= masses[i]
            total += tops[i]
        total += np.log(product)
    return total


@compiled
def impressions(data: Data, slope: float, offsets: Array, evidence: Array) -> tuple[float, Array, Array]:
    """The votes' log likelihood, and each impression's probability before and after them."""
    before, after = np.empty_like(evidence), np.empty_like(evidence)
    for k in range(len(evidence)):
        gain, offset = np.float32(slope), np.float32(offsets[k])
        for i in range(evidence.shape[1]):
            before[k, i] = gain * data.scores[k, i] + offset
            after[k, i] = before[k, i] + evidence[k, i]
    return normalise(after) - normalise(before), before, after


@compiled
def draw_impressions(data: Data, state: State, proba: Array, rng: np.random.Generator) -> None:
    """And count the crowd's votes by them."""
    classes, rows = proba.shape
    left, drawn = np.asarray(rng.random(rows), np.float32), np.zeros(rows, np.int32)
    for k in range(classes - 1):
        for i in range(rows):
            left[i] -= proba[k, i]
            drawn[i] += left[i] >= 0
    for i in range(rows):
        if drawn[i] != state.impression[i]:
            for cell in data.cells[data.starts[i] : data.starts[i + 1]]:
                annotator, vote = divmod(np.uint32(cell), np.uint32(classes))
                state.counts[annotator, state.impression[i], vote] -= 1
                state.counts[annotator, drawn[i], vote] += 1
            state.impression[i] = drawn[i]
