"""A chain over the sigmoid and every annotator's confusion matrix."""

import numpy as np

from bayes_svm.arrays import TINY, Array
from bayes_svm.calibration.annotators import marginal, steps
from bayes_svm.calibration.annotators.pooling import update_annotators
from bayes_svm.calibration.annotators.rows import draw_impressions, evidence_of
from bayes_svm.calibration.annotators.state import Data, State, Totals
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.data.votes import Votes
from bayes_svm.mcmc.chains import Block, steps_at_once
from bayes_svm.models import priors
from bayes_svm.runtime.scope import report

WARM_UP, SPELL = 100, 10  # In steps.
# Gibbs steps crawl where the votes tell less than this share of what known impressions would.
LEAST_INFORMATION = 0.25
FIRST_REDRAWN_SHARE = 0.1  # Any start away from 0 and 1 would do.
ROW_COST, CONFUSION_COST = 4, 50  # In a step, beside that of a vote.


class VotesChain:
    """`density` has the scores and the recorded labels. The chain starts at those, and at the sigmoid's `mode`."""

    def __init__(self, votes: Votes, density: SigmoidDensity, mode: Array, tune: int | None, rng: np.random.Generator):
        sigmoid = density.sigmoid
        table, trusted = votes.table[:, : votes.n_crowd], votes.table[:, votes.n_crowd :].tocoo()
        classes, annotators, labels = sigmoid.n_classes, len(votes.annotators), density.labels.astype(np.uint32)
        self.rng, self.tune, self.shifts = rng, WARM_UP if tune is None else tune, False
        self.data = Data(
            starts=table.indptr.astype(np.uint64),
            cells=(table.indices * classes + table.data - 1).astype(np.uint32),
            audited_rows=trusted.row.astype(int),
            audited_classes=trusted.data.astype(int) - 1,
            scores=np.ascontiguousarray(density.scores, np.float32),
            recorded=labels,
            vote_shares=votes.by_annotator[: votes.n_crowd] / table.nnz,
            increasing=sigmoid.increasing,
            slope_prior=priors.slope_prior(sigmoid.increasing, noisy=True),
        )
        shape = annotators, classes, classes
        self.state = State(
            sigmoid=_in_logits(mode, sigmoid.increasing),
            impression=labels.copy(),
            counts=np.zeros(shape, int),
            right_odds=np.zeros(shape[:2]),
            log_mistakes=np.zeros(shape),
            skill=priors.TRUSTED_SKILL_PRIOR[0] * (np.arange(annotators) >= votes.n_crowd),
            ease=np.full(classes, priors.EASE_PRIOR[0]),
            typical_mistakes=(1 - np.eye(classes)) / (classes - 1),
            concentration=np.full(annotators, priors.TRUSTED_CONCENTRATION),
            skill_sd=np.ones(1),
            redrawn=np.zeros(trusted.nnz, bool),
            redrawn_share=np.full(1, FIRST_REDRAWN_SHARE),
        )
        cast = votes.table.tocoo()
        np.add.at(self.state.counts, (cast.col, labels[cast.row], cast.data - 1), 1)
        self.totals = Totals(np.zeros(density.scores.shape), np.zeros((votes.n_crowd, *shape[1:])), np.zeros(shape[1:]))
        self.width = len(mode) + classes**2 * votes.audited + classes + 1 + votes.n_crowd
        self.cells = classes * (table.nnz + ROW_COST * len(labels) + CONFUSION_COST * annotators * classes)
        self.block = steps_at_once(self.cells)

    def warm_up(self) -> None:
        for _ in range(SPELL):
            update_annotators(self.state, len(self.data.vote_shares), self.rng)
        for _ in range(0, self.tune, SPELL):
            report("Sampling")
            self._run(SPELL)
            self.shifts |= self._crawls()
        for total in self.totals:
            total[:] = 0

    def advance(self, draws: int) -> Block:
        block = self._run(draws)
        report("Sampling", done=draws)
        return block

    def mean_impressions(self, count: int) -> Array:
        """Their probabilities, as (classes, rows), over so many more steps."""
        total = np.zeros(self.data.scores.shape)
        for _ in range(count):
            report("Tuning")
            self._run(1)
            total += self._place(self.state.sigmoid).after
        return total / count

    def record_at(self, draw: Array) -> Array:
        """What a step would report at the PyMC model's `slope_raw`, `offset_raw`, `confusion` and any `redrawn`."""
        state, size = self.state, len(self.state.sigmoid)
        confusion = draw[size:][: state.counts.size].reshape(state.counts.shape) + TINY
        wrong = np.sum(confusion * (1 - np.eye(len(state.ease))), axis=2)
        state.sigmoid[:], state.redrawn_share[:] = _in_logits(draw[:size], self.data.increasing), draw[-1]
        state.right_odds[:] = np.log(np.einsum("akk->ak", confusion) / wrong)
        state.log_mistakes[:] = np.log(confusion / wrong[..., None])
        state.redrawn[:] = True  # Only unaudited rows' impressions matter here.
        here = self._place(state.sigmoid)
        draw_impressions(self.data, state, here.after, self.rng)
        return steps.record(self.data, state, here, self.totals)

    def _run(self, count: int) -> Block:
        values = np.empty((count, self.width))
        moved = steps.run(self.data, self.state, self.totals, self.shifts, values, self.rng)
        return Block(values, {"acceptance_rate": moved})

    def _place(self, position: Array) -> marginal.Place:
        return marginal.place(
            self.data, self.state, position, evidence_of(self.data, self.state, self.state.right_odds)
        )

    def _crawls(self) -> bool:
        """Whether the error rates should move along with the sigmoid, which takes twice as long."""
        classes, counts = len(self.state.ease), self.state.counts[: len(self.data.vote_shares)]
        information = self._place(np.append(self.state.sigmoid, np.zeros(classes))).information
        right, total = np.einsum("akk->ak", counts), counts.sum(axis=2)
        if_known = np.sum(right * (total - right) / np.maximum(total, 1), axis=0)
        return bool(np.any(np.linalg.inv(information).diagonal()[-classes:] * if_known > 1 / LEAST_INFORMATION))


def _in_logits(theta: Array, increasing: bool) -> Array:
    return np.r_[theta[0], theta[1:] * priors.offset_unit(priors.slope_from(theta[0], increasing, np))]
