"""A fitted sigmoid: from scores to probabilities, their draws, and the true class of a labelled row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

from bayes_svm.arrays import TINY, Array, row_blocks
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.draws import LogitDraws
from bayes_svm.calibration.sampler import ADVICE, approximate_sigmoid, sample_sigmoid
from bayes_svm.calibration.sigmoid import Sigmoid
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.summaries import hdi
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.noise import Noise, named_rates
from bayes_svm.models.priors import platt_parameters, slope_prior
from bayes_svm.runtime.parallel import thread_map

if TYPE_CHECKING:
    import pymc as pm

SLOPES, OFFSETS = 16, 6  # A grid of evenly spread draws stands for them all in a mean.
# The share of wrong labels is called unknown if its interval passes the first, and starts below the second × its end.
FEW_WRONG, NEAR_NONE = 0.03, 0.15
STRIDE = 7  # It shares no factor with SLOPES, so each stratum starts at a quantile of its own.
BLOCK_DRAWS = 2**16  # Several arrays of that size stay in a core's cache.


def sigmoid_model(density: SigmoidDensity, classes: Array, noise: Noise | None) -> "pm.Model":
    from bayes_svm import models

    return models.platt(
        density.given_scores,
        classes[density.labels],
        classes=classes,
        noise=noise,
        verified=density.verified,
        sample_weight=density.weights,
        increasing=density.sigmoid.increasing,
    )


def _sample_by_nuts(density: SigmoidDensity, classes: Array, noise: Noise | None, plan: Plan) -> Draws:
    from bayes_svm.mcmc.nuts import nuts_draws

    model = sigmoid_model(density, classes, noise)
    draws = nuts_draws(model, plan, [variable.name for variable in model.free_RVs])
    shares = draws.values[..., 1 + density.sigmoid.n_offsets :]
    shares[:] = logit(np.clip(shares, TINY, 1 - 1e-16))
    return draws


@dataclass(frozen=True)
class Calibration:
    """It holds nothing about any one training row."""

    sigmoid: Sigmoid
    theta: Array  # (draws, size)
    noise: Noise | None
    classes: Array
    class_totals: Array  # The training weight under each recorded label.
    class_weights: Array  # They multiply each class's odds.
    stretches: bool = False  # Whether draws keep their mean by MacKay's rule alone, as in models of format 1.
    usual_lead: float = 0.0  # With more than two classes: the median gap between a row's two highest logits.

    @classmethod
    def sample(
        cls,
        density: SigmoidDensity,
        classes: Array,
        noise: Noise | None,
        inference: str,
        plan: Plan,
        class_weights: Array,
    ) -> tuple[Calibration, Trace]:
        if inference == "nuts":
            draws = _sample_by_nuts(density, classes, noise, plan)
        else:
            draws = (approximate_sigmoid if inference == "ep" else sample_sigmoid)(density, plan)
        theta = draws.values.reshape(-1, density.sigmoid.size)
        calibration = cls(density.sigmoid, theta, noise, classes, density.class_totals, class_weights)
        calibration = calibration.with_lead_of(density)
        return calibration, calibration.trace(draws, inference, ADVICE)

    def with_lead_of(self, density: SigmoidDensity) -> Calibration:
        if self.n_classes == 2:
            return self
        slope, offsets, _ = (part.mean(axis=0) for part in self.sigmoid.unpack(self.theta))
        second, first = np.sort(slope * density.scores.T + offsets)[:, -2:].T
        return replace(self, usual_lead=float(np.median(first - second)))

    def trace(self, draws: Draws, inference: str, advice: str) -> Trace:
        """Of the run that gave `theta`."""
        variables = self.variables()
        posterior = {name: x.reshape(*draws.values.shape[:2], *x.shape[1:]) for name, x in variables.items()}
        trace = Trace(posterior, draws.stats, inference, draws.verdict(advice), draws.thinning)
        trace.dims = {name: ["class"] for name, values in variables.items() if values.ndim > 1}
        trace.coords = {"class": [str(name) for name in self.classes]}
        return trace

    @property
    def n_classes(self) -> int:
        return self.sigmoid.n_classes

    @property
    def class_shares(self) -> Array:
        return self.class_totals / self.class_totals.sum()

    def variables(self) -> dict[str, Array]:
        """The draws under their public names."""
        sigmoid, channel = self.sigmoid, self.sigmoid.channel
        slope, offsets, rates = sigmoid.unpack(self.theta)
        A, B = platt_parameters(slope, offsets, sigmoid.centre, sigmoid.scale, self.n_classes == 2)
        variables = {"A": A, "B": B}
        if self.noise and channel and channel.n_free:
            variables |= named_rates(self.noise, rates, channel.n_free)
            variables["wrong_share"] = channel.wrong_share(rates, self.class_shares)
        return variables

    @cached_property
    def _representatives(self) -> Array:
        """Draws spread evenly over the slope and, within that, the offset. Averages over them are cheap."""
        if len(self.theta) <= 2 * SLOPES * OFFSETS:
            return self.theta
        strata = np.array_split(self.theta[np.argsort(self.theta[:, 0])], SLOPES)
        # Each stratum starts at another quantile, so that together they cover the offset's tails.
        starts = (np.arange(SLOPES) * STRIDE % SLOPES + 0.5) / SLOPES
        return np.vstack(
            [
                part[np.argsort(part[:, 1])[((np.arange(OFFSETS) + start) * len(part) / OFFSETS).astype(int)]]
                for part, start in zip(strata, starts, strict=True)
            ]
        )

    def proba(self, scores: Array, recorded: bool = False) -> Array:
        """The posterior mean probability of each true class, or of each recorded label."""
        draws, channel = self._representative_draws, self.sigmoid.channel
        if recorded:
            draws = replace(draws, class_weights=np.ones(self.n_classes))

        def average(block: slice) -> Array:
            proba = (draws.apparent_proba if recorded else draws.proba)(scores[block], None)
            if recorded and channel:
                transition = channel.transition(self.sigmoid.unpack(draws.theta)[2])
                return np.tensordot(proba, transition, ([2, 1], [0, 1])) / len(draws.theta)
            return proba.mean(axis=2)

        blocks = row_blocks(len(scores), self.n_classes * len(draws.theta), BLOCK_DRAWS)
        return np.concatenate(thread_map(average, blocks))

    @cached_property
    def draws(self) -> LogitDraws:
        return LogitDraws(self.sigmoid, self.theta, self.class_weights, self.stretches, self.usual_lead)

    @cached_property
    def _representative_draws(self) -> LogitDraws:
        return replace(self.draws, theta=self._representatives)

    def _over_rows(self, density: SigmoidDensity, function: Callable[[SigmoidDensity], Array]) -> Array:
        blocks = row_blocks(len(density.labels), self.n_classes * len(self._representatives))
        return np.concatenate(thread_map(lambda block: function(density.subset(block)), blocks))

    def true_class_proba(self, density: SigmoidDensity) -> Array:
        """For each row, P(true class | score, recorded label), as (rows, classes)."""
        return self._over_rows(density, lambda part: part.class_posterior(self._representatives).mean(axis=1).T)

    def log_predictive(self, density: SigmoidDensity, left_out: bool) -> Array:
        """Each row's log predictive probability. The harmonic mean takes the row out of the sigmoid's fit."""
        sign, theta = -1 if left_out else 1, self._representatives

        def of_rows(part: SigmoidDensity) -> Array:
            # SciPy's logsumexp would import JAX where ArviZ has found it, and that is not safe in threads.
            return sign * (np.logaddexp.reduce(sign * part.log_likelihoods(theta)) - np.log(len(theta)))

        return self._over_rows(density, of_rows)

    def describe_prior(self) -> str:
        centre, sd = slope_prior(self.sigmoid.increasing, bool(self.sigmoid.channel))
        link = "log" if self.sigmoid.increasing else "asinh"
        return f"{link}(slope) ~ Normal({centre:g}, {sd:g}) on standardised scores"

    def notes(self) -> list[str]:
        channel = self.sigmoid.channel
        if channel is None:
            return []
        rates = self.sigmoid.unpack(self.theta)[2]
        if not channel.n_free:
            shares = self.class_shares
            least = channel.transition(rates[0]).min(axis=0)
            if (shares < least - 4 * np.sqrt(least / self.class_totals.sum())).any():
                return ["The given noise rate is too high for these labels: it alone would make a class commoner."]
            return [f"At the given noise rate, {channel.wrong_share(rates[:1], shares)[0]:.1%} of labels are wrong."]
        low, high = hdi(channel.wrong_share(rates, self.class_shares), 0.95)
        share = f"{low:.1%} to {high:.1%} of labels (95% HDI)"
        found = f"Errors that ignore the features account for {share}."
        if high > FEW_WRONG and low < NEAR_NONE * high:
            found = f"The data cannot tell label noise from class overlap: noise may account for {share}."
            found += " Give the rate, a prior for it, or some verified labels."
        one_rate = " Every class is taken to have the same rate." * (channel.n_free == 1)
        return [
            found + one_rate,
            "Errors that follow the features, as people's do, cannot be seen from one label for each row, and may be "
            "far more. Annotators measures them from second opinions or an audit.",
        ]
