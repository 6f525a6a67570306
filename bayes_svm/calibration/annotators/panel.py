"""The joint posterior of the sigmoid and the annotators, and what it says of them and of the rows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array
from bayes_svm.calibration.annotators.state import Totals
from bayes_svm.calibration.annotators.voted import Voted
from bayes_svm.calibration.binning import locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.fitted import Calibration
from bayes_svm.data.training import RowMap
from bayes_svm.data.votes import Votes
from bayes_svm.mcmc.chains import Draws, Plan, run_chains
from bayes_svm.mcmc.summaries import hdi
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.noise import Annotators, Channel, Flip
from bayes_svm.models.priors import offset_unit, slope_from
from bayes_svm.runtime.memory import require_memory

if TYPE_CHECKING:
    import pymc as pm

    from bayes_svm.calibration.annotators.chain import VotesChain

ADVICE = "Raise draws, or have more rows voted on twice or audited."
THINNING_CELLS, MOST_THINNING = 2e7, (8, 128)  # A cheaper step may be repeated more often, within these bounds.
# Without an audit, errors that all annotators share cannot be seen. So much of a typical vote's error is assumed.
SHARED_ERROR = 0.1
FEW_SECOND_OPINIONS = 0.02  # Of the rows. With fewer, the annotators can hardly be set against each other.


@dataclass(frozen=True)
class Panel:
    """The annotators, less any trusted one. It holds nothing about any one row."""

    names: pd.Index
    votes: Array
    confusion: Array  # (annotators, true class, vote): the posterior mean.
    second_opinions: float  # The share of the rows that have more than one vote.

    def table(self, accuracy: Array, prob: float) -> pd.DataFrame:
        """From draws of shape (draws, annotators)."""
        low, high = hdi(accuracy.T, prob).T
        columns = {"accuracy": accuracy.mean(axis=0), "low": low, "high": high, "votes": self.votes}
        return pd.DataFrame(columns, self.names.set_names("annotator") if self.names.nlevels == 1 else self.names)

    def describe(self) -> str:
        return (
            f"{self.votes.sum():,} by {len(self.votes):,} annotator(s); {self.second_opinions:.0%} of rows have several"
        )

    def with_votes(self, proba: Array, votes: Votes) -> Array:
        """For rows that took no part in the fit, from their classes' probabilities before the votes."""
        logs, cast = np.log(proba), votes.table[:, : votes.n_crowd].tocoo()
        np.add.at(logs, cast.row, np.log(self.confusion[cast.col, :, cast.data - 1]))
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return _with_audited_rows(odds / odds.sum(axis=1, keepdims=True), votes)

    def notes(self, audited: bool) -> list[str]:
        if audited:
            return []
        if self.second_opinions < FEW_SECOND_OPINIONS:
            return [
                "Hardly a row has two votes, so the annotators are judged only by errors that ignore the features. "
                "People's seldom do. Have some rows voted on twice, or audited."
            ]
        return [
            "Errors that all annotators share cannot be seen, so their accuracy may be overstated. An audit would tell."
        ]


@dataclass(frozen=True)
class VotesFit:
    calibration: Calibration
    trace: Trace
    panel: Panel
    consensus: Array  # Of the rows that took part.

    @classmethod
    def sample(
        cls,
        voted: Voted,
        density: SigmoidDensity,
        row_map: RowMap,
        noise: Annotators,
        inference: str,
        plan: Plan,
        class_weights: Array,
    ) -> VotesFit:
        """`density` has the scores and recorded labels of the fitted rows."""
        from bayes_svm.calibration.annotators.chain import VotesChain  # Numba is slow to import.

        votes, by_row = voted.votes.of_rows(row_map.took_part), density.subset(row_map.fitted)
        mode = locate(_without_noise(density))[1]
        chains = [VotesChain(votes, _without_noise(by_row), mode, plan.tune, rng) for rng in plan.streams()]
        require_memory(3 * chains[0].width * plan.chains * plan.draws, "The annotators' draws", "Lower draws.")
        if inference == "nuts":
            draws = _by_nuts(votes_model(votes, by_row), chains, plan)
        else:
            most_thinning = int(np.clip(THINNING_CELLS / chains[0].cells, *MOST_THINNING))
            draws = run_chains(chains, plan.draws, most_thinning=most_thinning)
        totals = Totals(*(np.sum(parts, axis=0) for parts in zip(*(chain.totals for chain in chains), strict=True)))
        recording = _rows_summing_to_1(totals.recording + 1 / len(votes.classes))
        channel = Channel(recording, 1.0, np.ones(1), 0, (1.0, 1.0))
        sigmoid = replace(density.sigmoid, channel=channel, audited=votes.audited)
        theta, rates, wrong, accuracy = np.split(draws.values, sigmoid.size + np.cumsum([0, sigmoid.n_classes, 1]), 2)

        # Rows that are alike, as in groups, tell less of the sigmoid than the chains took them to.
        theta, free = theta.reshape(-1, sigmoid.size), slice(1 + sigmoid.n_offsets)
        centre, widening = theta[:, free].mean(axis=0), np.sqrt(len(by_row.labels) / density.weights.sum())
        theta[:, free] = centre + widening * (theta[:, free] - centre)
        theta[:, 1 : free.stop] /= offset_unit(slope_from(theta[:, :1], sigmoid.increasing, np))
        calibration = Calibration(sigmoid, theta, noise, votes.classes, density.class_totals, class_weights)
        calibration = calibration.with_lead_of(density)

        trace, names = calibration.trace(draws, inference, ADVICE), votes.annotators[: votes.n_crowd]
        trace.posterior |= {"noise_rate": rates, "wrong_share": wrong[..., 0], "accuracy": accuracy}
        trace.dims |= {"noise_rate": ["class"], "accuracy": ["annotator"]}
        trace.coords["annotator"] = [str(name) for name in names]
        counts = votes.by_annotator[: votes.n_crowd]
        panel = Panel(names, counts, _rows_summing_to_1(totals.confusion), float(np.mean(votes.by_row > 1)))
        return cls(calibration, trace, panel, _consensus(_rows_summing_to_1(totals.consensus.T), votes, panel))


def votes_model(votes: Votes, density: SigmoidDensity) -> "pm.Model":
    """For votes and scores on the same rows."""
    from bayes_svm.models.noisy_platt import voted_platt

    sigmoid = density.sigmoid
    return voted_platt(density.given_scores, votes, sigmoid.increasing, sigmoid.centre, sigmoid.scale)


def _by_nuts(model: "pm.Model", chains: list["VotesChain"], plan: Plan) -> Draws:
    from bayes_svm.mcmc.nuts import nuts_draws

    draws = nuts_draws(
        model, plan, ["slope_raw", "offset_raw", "confusion", *["redrawn"] * ("redrawn" in model.named_vars)]
    )
    values = [[chain.record_at(x) for x in of_chain] for chain, of_chain in zip(chains, draws.values, strict=True)]
    return replace(draws, values=np.array(values))


def _without_noise(density: SigmoidDensity) -> SigmoidDensity:
    return replace(density, sigmoid=replace(density.sigmoid, channel=Flip(0.0).channel(density.class_totals)))


def _consensus(proba: Array, votes: Votes, panel: Panel) -> Array:
    if votes.audited:
        return _with_audited_rows(proba, votes)
    typical = np.average(panel.confusion, axis=0, weights=panel.votes)
    given_vote = _rows_summing_to_1(typical.T * proba.mean(axis=0))
    return (1 - SHARED_ERROR) * proba + SHARED_ERROR * proba @ given_vote


def _with_audited_rows(proba: Array, votes: Votes) -> Array:
    trusted = votes.trusted_by_class
    return np.where(trusted.any(axis=1, keepdims=True), trusted, proba)


def _rows_summing_to_1(values: Array) -> Array:
    return values / values.sum(axis=-1, keepdims=True)
