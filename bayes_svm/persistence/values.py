"""Labels, names, indexes and parameters as JSON. What JSON lacks is written {"$": kind, "of": [parts]}."""

import datetime as dt
import json
import re
import warnings
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, cast
from uuid import UUID

import numpy as np
import pandas as pd


class Kind(NamedTuple):
    type: Any
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _zone_name(zone: dt.tzinfo | None) -> str | None:
    """A name that pandas reads. A zone that has neither a name nor a fixed offset becomes UTC, at the same instants."""
    if zone is None:
        return None
    if dateutils := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?([A-Z][\w/+-]*)'\)", repr(zone)):
        return f"dateutil/{dateutils[1]}"
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    return str(dt.timezone(zone.utcoffset(None) or dt.timedelta(0)))


def _array_parts(array: np.ndarray) -> list[Any]:
    items = array.view(np.int64) if array.dtype.kind in "mM" else array
    return ["T" if array.dtype.kind == "T" else array.dtype.str, list(array.shape), items.ravel().tolist()]


def _array(dtype: str, shape: list[int], items: list[Any]) -> np.ndarray:
    return (np.fromiter(items, object) if np.dtype(dtype).kind == "O" else np.array(items, dtype)).reshape(shape)


def _index_parts(index: pd.Index) -> list[Any]:
    if isinstance(index.dtype, np.dtype):
        return [index.to_numpy(), str(index.dtype), index.name]
    # The items of an interval say more than its type's name, which may hold a time zone that cannot be read back.
    return [index.to_numpy(object), None if isinstance(index, pd.IntervalIndex) else str(index.dtype), index.name]


def _instants_parts(index: pd.DatetimeIndex) -> list[Any]:
    return [(index.tz_convert(None) if index.tz else index).to_numpy(), _zone_name(index.tz), index.name]


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    instant = cast(pd.Timestamp, pd.Timestamp(text))
    return instant.tz_convert(zone) if zone else instant


def _instants(utc: np.ndarray, zone: str | None, name: Any) -> pd.DatetimeIndex:
    instants = pd.DatetimeIndex(utc, name=name)
    return instants.tz_localize("UTC").tz_convert(zone) if zone else instants


def _frame(names: pd.Index, *columns: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)


# The first kind that fits a value is used, so subclasses come before their parents.
KINDS = {
    "tuple": Kind(tuple, list, lambda *items: items),
    "dict": Kind(Mapping, lambda mapping: [list(pair) for pair in mapping.items()], lambda *pairs: dict(pairs)),
    "array": Kind(np.ndarray, _array_parts, _array),
    "range_index": Kind(
        pd.RangeIndex, lambda x: [x.start, x.stop, x.step, x.name], lambda *x: pd.RangeIndex(range(*x[:3]), name=x[3])
    ),
    "multi_index": Kind(
        pd.MultiIndex,
        lambda index: [index.get_level_values(level) for level in range(index.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "categorical_index": Kind(
        pd.CategoricalIndex,
        lambda index: [index.codes, index.categories, index.ordered, index.name],
        lambda *x: pd.CategoricalIndex(pd.Categorical.from_codes(*x[:3]), name=x[3]),
    ),
    "datetime_index": Kind(pd.DatetimeIndex, _instants_parts, _instants),
    "index": Kind(
        pd.Index, _index_parts, lambda items, dtype, name: pd.Index(items, dtype, name=name, tupleize_cols=False)
    ),
    "series": Kind(pd.Series, lambda series: [pd.Index(series)], pd.Series),
    "frame": Kind(pd.DataFrame, lambda frame: [frame.columns, *(pd.Index(x) for _, x in frame.items())], _frame),
    "na": Kind(type(pd.NA), lambda _: [], lambda: pd.NA),
    "nat": Kind(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "timestamp": Kind(
        dt.datetime | np.datetime64,
        lambda x: [pd.Timestamp(x).isoformat(), _zone_name(pd.Timestamp(x).tz)],
        _timestamp,
    ),
    "timedelta": Kind(dt.timedelta | np.timedelta64, lambda x: [str(pd.Timedelta(x))], pd.Timedelta),
    "date": Kind(dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time": Kind(dt.time, lambda x: [x.isoformat()], dt.time.fromisoformat),
    "period": Kind(pd.Period, lambda x: [x.ordinal, x.freqstr], lambda at, freq: pd.Period(ordinal=at, freq=freq)),
    "interval": Kind(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "decimal": Kind(Decimal, lambda x: [str(x)], Decimal),
    "fraction": Kind(Fraction, lambda x: [x.numerator, x.denominator], Fraction),
    "uuid": Kind(UUID, lambda x: [str(x)], UUID),
    "bytes": Kind(bytes, lambda x: [x.hex()], bytes.fromhex),
}


def to_json(value: Any) -> str:
    return json.dumps(_plain(value))


def from_json(text: str) -> Any:
    """A kind that a later release added is left as it stands, so that it spoils no field but its own."""
    return json.loads(text, object_hook=lambda x: KINDS[x["$"]].build(*x["of"]) if x.get("$") in KINDS else x)


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | range):
        return [_plain(item) for item in value]
    if isinstance(value, dict) and all(type(key) is str and key != "$" for key in value):
        return {key: _plain(item) for key, item in value.items()}
    for name, kind in KINDS.items():
        if isinstance(value, kind.type):
            return {"$": name, "of": _plain(kind.parts(value))}
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return float(value) if isinstance(value, np.floating) else value.item()
    warnings.warn(f"A file holds no code, so each {type(value).__name__} is saved as its text.", stacklevel=1)
    return str(value)
