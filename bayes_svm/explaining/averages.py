"""What a change to one column does to the prediction, averaged over rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table, even_normals, row_blocks
from bayes_svm.data.cells import LISTED_NAMES, find_column
from bayes_svm.data.encoding import Encoder
from bayes_svm.data.typical import MOST_COLUMNS, typical_rows
from bayes_svm.explaining.changes import Change, Feature, feature_of, filled_with
from bayes_svm.mcmc.summaries import check_prob, hdi

DRAWS = 2000  # Enough for a 95% HDI's ends, and each is paid for at every row.
DRAWN_ROWS, LEAST_DRAWN_ROWS = 250, 60  # Draws are averaged over fewer rows than means are, and fewer for many classes.
MOST_LEADING, MOST_FOR_A_COLUMN = 20, 3  # Effects that fit on a screen, with no one column filling it.
FIRST_SEED = 99  # Beyond those of the draws' own normals, which must be independent of these.
BLOCK_DRAWS = 2**23  # 64 MB. Each block pays for a call of the predictor.

type Columns = Sequence[str] | Mapping[str, tuple[Any, Any]] | str | None


class Predictor(Protocol):
    @property
    def outputs(self) -> list[str]:
        """The classes whose probabilities are predicted, of two only the second; or for a number, nothing."""

    def means(self, X: Table) -> Array:
        """(rows, outputs or 1)."""

    def draws(self, X: Table, level_only: bool = False) -> Array:
        """(rows, outputs or 1, draws). `level_only` may leave out all errors but that of the average over rows."""


class Effect(NamedTuple):
    label: str
    column: str
    change: str
    draws: Array  # (outputs, draws)
    strength: Array  # (outputs,)


@dataclass(frozen=True)
class Effects:
    found: list[Effect]
    outputs: list[str]

    def table(self, prob: float) -> pd.DataFrame:
        """The strongest column first."""
        check_prob(prob)
        found, count = sorted(self.found, key=lambda effect: -effect.strength.max()), max(len(self.outputs), 1)
        draws, labels = np.vstack([effect.draws for effect in found]), pd.Index([effect.label for effect in found])
        low, high = np.clip(hdi(draws, prob), *((-1, 1) if self.outputs else (None, None))).T
        columns = {name: np.repeat([getattr(effect, name) for effect in found], count) for name in ("column", "change")}
        columns |= {"mean": draws.mean(axis=1), "sd": draws.std(axis=1), "low": low, "high": high}
        columns["strength"] = np.concatenate([effect.strength for effect in found])
        return pd.DataFrame(
            columns, pd.MultiIndex.from_product([labels, self.outputs], names=[None, "class"]) if count > 1 else labels
        )

    def leading_draws(self) -> dict[str, Array]:
        """Those of `leading`, each under a name that says what it is."""
        table, draws = leading(self.table(0.5)), {effect.label: effect.draws for effect in self.found}
        classes = table.get("class", self.outputs * len(table))
        return {
            f"{row.column}: {row.change}, on P({name})": draws[str(row.Index)][self.outputs.index(name)]
            for row, name in zip(table.itertuples(), classes, strict=True)
        }


@dataclass(frozen=True)
class Averages:
    """Predictions for a sample of rows, in which one column at a time is set to a value."""

    predictor: Predictor
    frame: pd.DataFrame
    features: dict[str, Feature]
    as_array: bool  # Whether the predictor was given an array.

    @classmethod
    def over(cls, predictor: Predictor, X: Table | None, encoder: Encoder | None = None) -> Averages:
        if X is None or (rows := typical_rows(X)) is None:
            raise ValueError(
                f"Effects need X, a table of at most {MOST_COLUMNS:,} columns. A model keeps a sample of its own, "
                "unless it was saved without its data. For words or more columns, read a linear fit's summary()."
            )
        as_array = isinstance(rows, np.ndarray)
        frame = pd.DataFrame(rows).infer_objects() if as_array else pd.DataFrame(rows)
        predictor.means(rows[:1])  # It names any column that is missing.
        names = [f"x{j}" if as_array else str(name) for j, name in enumerate(frame)]
        columns: Sequence[Any] = [None] * len(names)
        if encoder and not (as_array and len(names) != len(encoder.columns)):
            names, columns = encoder.given_names, encoder.columns
            frame = frame if as_array else pd.DataFrame({name: find_column(frame, name) for name in names})
        features = [feature_of(name, frame.iloc[:, j], columns[j]) for j, name in enumerate(names)]
        return cls(predictor, frame, dict(zip(names, features, strict=True)), as_array)

    def effects(self, columns: Columns = None) -> Effects:
        chosen = [columns] if isinstance(columns, str) else self.features if columns is None else columns
        if not len(chosen):
            raise ValueError("columns is empty.")
        found = []
        for name in chosen:
            feature = self.feature(name)
            stated = columns[name] if isinstance(columns, Mapping) else None
            found += self._effects_of(feature, feature.changes() if stated is None else [_stated(feature, stated)])
        return Effects(found, self.predictor.outputs)

    def curve(self, column: str | int) -> tuple[Array, Array]:
        """Where to draw the column's values, and the average prediction at each, as (values, outputs, draws)."""
        values, places = (feature := self.feature(column)).curve()
        # What a basis leaves out is drawn alike for all rows, though it would average away. It cancels in a difference.
        rows = self._given(self.frame)
        level = self._average(rows, self._as_given, level_only=True) - self._average(rows, self._as_given)
        return places, level + np.array([self._at(feature, value)[1] for value in values])

    def feature(self, column: str | int) -> Feature:
        if str(column) in self.features:
            return self.features[str(column)]
        if isinstance(column, int) and -len(self.features) <= column < len(self.features):
            return list(self.features.values())[column]
        raise ValueError(f"There is no column {column!r}. The columns are {list(self.features)[:LISTED_NAMES]}.")

    def _effects_of(self, feature: Feature, changes: list[Change]) -> list[Effect]:
        shuffled = feature.cells.iloc[np.random.default_rng(0).permutation(len(self.frame))].set_axis(self.frame.index)
        strength = np.abs(self.predictor.means(self._with(feature, shuffled)) - self._as_given).mean(axis=0)
        unread = not strength.any() and len(feature.cells.drop_duplicates()) > 1  # As when a pipeline drops the column.
        if unread or not changes:
            size = self.predictor.draws(self._given(self.frame[:1])).shape[2]
            draws, words = np.full((len(strength), size), 0 if unread else np.nan), "any" if unread else "none to state"
            return [Effect(feature.name, feature.name, words, draws, strength)]
        effects, starts = [], {}
        for change in changes:
            if (key := repr(change.start)) not in starts:
                starts[key] = self._at(feature, change.start)
            by_row, draws = (end - start for end, start in zip(self._at(feature, change.end), starts[key], strict=True))
            # The rows are a sample of those that the user has in mind, so their average has an error of its own.
            error = by_row.std(axis=0)[:, None] / np.sqrt(len(by_row))
            draws += error * even_normals(draws.shape[1], FIRST_SEED + len(strength))
            effects.append(Effect(change.label, feature.name, str(change), draws, strength))
        return effects

    def _at(self, feature: Feature, value: Any) -> tuple[Array, Array]:
        """Each row's prediction, and draws of their average."""
        rows = self._with(feature, filled_with(value, feature.cells))
        return (means := self.predictor.means(rows)), self._average(rows, means)

    def _average(self, rows: Any, means: Array, level_only: bool = False) -> Array:
        """Draws, centred on the average of the `means`."""
        drawn = rows[:: max(len(means) // max(DRAWN_ROWS // means.shape[1], LEAST_DRAWN_ROWS), 1)]
        blocks = row_blocks(len(drawn), means.shape[1] * DRAWS, BLOCK_DRAWS)
        draws = np.sum([self.predictor.draws(drawn[x], level_only).sum(axis=0) for x in blocks], axis=0) / len(drawn)
        return draws + (means.mean(axis=0) - draws.mean(axis=1))[:, None]

    @cached_property
    def _as_given(self) -> Array:
        return self.predictor.means(self._given(self.frame))

    def _with(self, feature: Feature, cells: pd.Series) -> Any:
        frame = self.frame.copy(deep=False)
        frame.isetitem(list(self.features).index(feature.name), cells)  # type: ignore[arg-type]
        return self._given(frame)

    def _given(self, frame: pd.DataFrame) -> Any:
        return frame.to_numpy() if self.as_array else frame


def leading(table: pd.DataFrame) -> pd.DataFrame:
    """Each change, for the class that it moves most. Of a column with many categories, the clearest."""
    table = table[table["sd"] > 0]
    if table.index.nlevels > 1:
        size = table["mean"].abs()
        table = table.loc[size.groupby(level=0, sort=False).idxmax()].reset_index(level=1)
    clarity = table["mean"].abs() / table["sd"]
    rank = clarity.groupby(table["column"]).rank(method="first", ascending=False)
    return (table[rank <= MOST_FOR_A_COLUMN] if len(table) > MOST_LEADING else table).head(MOST_LEADING)


def _stated(feature: Feature, values: tuple[Any, Any]) -> Change:
    if np.shape(values) != (2,):
        raise ValueError(f"The change for {feature.name!r} must be a pair (from, to), got {values!r}.")
    for value in values:
        feature.check(value)
    return Change(feature.name, *values)
