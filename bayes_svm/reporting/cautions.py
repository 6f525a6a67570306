"""What a reader of the report should beware of, in sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayes_svm.explaining.averages import Averages
from bayes_svm.explaining.changes import Quantity
from bayes_svm.reporting.forecasts import Forecasts
from bayes_svm.reporting.metrics import reliability_bins, share_interval

FEW_ROWS = 30  # With fewer, a share or a correlation is known only roughly.
NEARLY_PERFECT, OVERWHELMING = 0.995, 5  # An AUC or R²; the strongest column's strength over the next one's.
CORRELATED, MOST_PAIRS = 0.8, 3
FALSE_ALARMS, NEGLIGIBLE_MISS = 0.01, 0.01  # In calling forecasts wrong: how often by chance, and by how much.


def of_forecasts(
    forecasts: Forecasts, scores: pd.DataFrame, classes: list[str], effects: pd.DataFrame | None
) -> Iterator[str]:
    headline = scores.iloc[0]
    if headline.name in ("AUC", "R²") and headline["low"] <= headline["by guessing"]:
        yield f"By its {headline.name}, the model is not clearly better than guessing."
    if headline.name in ("AUC", "R²") and headline["value"] > NEARLY_PERFECT and effects is not None:
        strengths = effects.groupby("column")["strength"].max().nlargest(2)
        if len(strengths) > 1 and strengths.iloc[0] > OVERWHELMING * strengths.iloc[1]:
            yield f"{strengths.index[0]} alone nearly gives the answer. Check that it is known before the outcome is."
    if classes:
        yield from _of_classes(forecasts, classes)
    elif (name := "inside the 95% interval") in scores.index and scores["high"][name] < 0.95 - NEGLIGIBLE_MISS:
        yield f"The intervals are too narrow: only {scores['value'][name]:.0%} of rows fall inside their 95% one."


def _of_classes(forecasts: Forecasts, classes: list[str]) -> Iterator[str]:
    proba, labels, weights = forecasts[:3]
    totals = np.bincount(labels, weights, len(classes))
    if totals.min() < FEW_ROWS:
        yield f"Class {classes[totals.argmin()]} has only {totals.min():.0f} independent rows, so expect surprises."
    called = np.bincount(labels, weights * (proba.argmax(axis=1) == labels), len(classes))
    recalls = called / np.where(totals, totals, np.nan)
    if np.nanmin(recalls) < 0.5:
        yield (
            f"Calling the likeliest class finds only {np.nanmin(recalls):.0%} of the rows of class "
            f"{classes[np.nanargmin(recalls)]}. If missing those is costly, act on a lower probability."
        )
    forecast, hits, size = reliability_bins(proba, labels, weights)
    low, high = share_interval(hits, size, 1 - FALSE_ALARMS / len(size))
    if (misses := np.maximum(low - forecast, forecast - high)).max() > NEGLIGIBLE_MISS:
        worst = misses.argmax()
        yield f"Forecasts near {forecast[worst]:.0%} came true {hits[worst] / size[worst]:.0%} of the time."


def of_columns(averages: Averages) -> Iterator[str]:
    numbers = pd.DataFrame({x.name: x.numbers for x in averages.features.values() if isinstance(x, Quantity)})
    correlations = np.nan_to_num(np.abs(np.triu(numbers.corr(min_periods=FEW_ROWS).to_numpy(), 1)))
    if count := np.count_nonzero(correlations > CORRELATED):
        pairs = np.unravel_index(np.argsort(-correlations, axis=None)[: min(count, MOST_PAIRS)], correlations.shape)
        listed = "; ".join(f"{numbers.columns[i]} and {numbers.columns[j]}" for i, j in zip(*pairs, strict=True))
        more = f"; and {count - MOST_PAIRS} more pairs" if count > MOST_PAIRS else ""
        yield f"Some columns are strongly correlated ({listed}{more}). They share an effect, so each can look weak."
    yield "Effects are changes in what the model predicts. They do not show that a column causes the outcome."
