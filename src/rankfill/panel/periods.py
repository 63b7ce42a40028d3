"""Putting a panel's periods in order, and on a calendar."""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from rankfill.core.errors import RankfillError, some

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_YEAR = r"(?P<year>\d{4})"
_DATE_FORMATS = (
    *(f"%Y{mark}%m{mark}%d" for mark in "/."),
    *(mark.join([*order, year]) for mark in "/.-" for order in (["%d", "%m"], ["%m", "%d"]) for year in ("%Y", "%y")),
    *("%d%b%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)


@dataclass(frozen=True, eq=False)
class Calendar:
    """The periods in order, and how many steps each is from the first. A step is the panel's usual interval."""

    labels: pd.Index
    steps: np.ndarray

    @staticmethod
    def of(times: pd.Series) -> tuple["Calendar", np.ndarray]:
        """The calendar of a column with no holes, and each row's place in it."""
        codes, labels = pd.factorize(times)
        if isinstance(times.dtype, pd.CategoricalDtype) and times.dtype.ordered:
            clock = labels.codes.astype(float)
            with suppress(RankfillError):
                clock = _clock(list(labels))
        else:
            clock = _clock(list(labels))
        # Two spellings of one period, such as 2001 and "2001", are the same period.
        ticks, first, places = np.unique(clock, return_index=True, return_inverse=True)
        return Calendar(pd.Index(labels[first]), _steps(ticks)), places[codes]

    def step_of(self, period: Any) -> float:
        """Where any period falls, whether or not it is in the panel."""
        labels = list(self.labels)
        for label, step in zip(labels, self.steps, strict=True):
            if str(label) == str(period).strip():
                return float(step)
        try:
            if isinstance(labels[0], pd.Period):
                period = pd.Period(_text(period), labels[0].freq)
            elif isinstance(labels[0], datetime.date):
                labels, period = [_naive(label) for label in labels], _naive(_text(period))
                # A date falls in the first period that is not before it.
                if labels[0] <= period <= labels[-1]:
                    return float(self.steps[np.searchsorted(np.array(labels), period)])
                return -1.0 if period < labels[0] else np.inf
            elif _numbers([_text(period)]) is not None and _numbered([_text(label) for label in labels]):
                labels = list(_clock(labels))  # The column y2001 is the year 2001.
            *clock, own = _clock([*labels, period])
        except ValueError as error:
            raise RankfillError(
                f"Cannot place {period!r} among the periods {some(labels, len(labels), 3)}. Write it as they are."
            ) from error
        if not clock[0] <= own <= clock[-1]:
            return -1.0 if own < clock[0] else np.inf
        return float(np.ceil(np.interp(own, clock, self.steps) - 1e-6))


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _naive(value: Any) -> pd.Timestamp:
    return pd.Timestamp(value).tz_localize(None)


def _steps(ticks: np.ndarray) -> np.ndarray:
    """Whole numbers of the longest interval that divides every gap; failing that, of the shortest gap."""
    gaps = np.diff(ticks)
    if not len(gaps) or gaps.max() <= 1.12 * gaps.min():  # Months that are counted in days are even too.
        return np.arange(len(ticks))
    whole = (gaps == gaps.round()).all() and gaps.max() < 2**53
    counts = gaps / (np.gcd.reduce(gaps.astype(np.int64)) if whole else gaps.min())
    return np.append(0, np.cumsum(counts.round().clip(1, 2**40))).astype(np.int64)


def _clock(labels: list[Any]) -> np.ndarray:
    """A number for each label, in which equal intervals are equal."""
    if all(isinstance(label, pd.Period) for label in labels):
        return np.array([label.ordinal for label in labels], float)
    if all(isinstance(label, datetime.date | np.datetime64) for label in labels):
        return _of_dates(pd.DatetimeIndex([_naive(label) for label in labels]))
    if all(isinstance(label, datetime.timedelta) for label in labels):
        return np.array([label.total_seconds() for label in labels])
    texts = [_text(label).lower() for label in labels]
    readers: list[Callable[[list[str]], Sequence[float] | np.ndarray | None]]
    readers = [_numbers, _quarters, _months, _weeks, _dates, _numbered]
    for reader in readers:
        with suppress(TypeError, OverflowError):
            if (clock := reader(texts)) is not None:
                return np.asarray(clock, float)
    odd = [label for label in labels if not isinstance(label, Real) and _numbers([_text(label)]) is None] or labels
    raise RankfillError(
        f"The order of the periods {some(odd, len(odd))} is not clear. Write them all in one way: as numbers, "
        "dates (2001-03-31), months (2001-03) or quarters (2001Q1), or as an ordered pandas Categorical."
    )


def _numbers(texts: list[str]) -> np.ndarray | None:
    try:
        numbers = np.array([float(text) for text in texts])
    except ValueError:
        return None
    if all(re.fullmatch(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])", text) for text in texts):
        return 12 * (numbers // 100) + numbers % 100
    if all(re.fullmatch(r"(1[89]|2[01])\d{6}", text) for text in texts):
        with suppress(ValueError):
            return _of_dates(pd.to_datetime(texts, format="%Y%m%d"))
    return numbers if np.isfinite(numbers).all() else None


def _matches(texts: list[str], *patterns: str) -> list[dict[str, str]] | None:
    for pattern in patterns:
        found = [match.groupdict() for text in texts if (match := re.fullmatch(pattern, text))]
        if len(found) == len(texts):
            return found
    return None


def _in_years(texts: list[str], letter: str, count: int) -> list[int] | None:
    part = rf"{letter}(?P<part>\d\d?)"
    found = _matches(texts, rf"{_YEAR}[-_ :/.]?{part}", rf"{part}[-_ /]?{_YEAR}")
    if found is None or not all(1 <= int(match["part"]) <= count for match in found):
        return None
    return [count * int(match["year"]) + int(match["part"]) for match in found]


def _quarters(texts: list[str]) -> list[int] | None:
    return _in_years(texts, "q", 4) or _in_years(texts, "[hs]", 2) or _in_years(texts, "m", 12)


def _months(texts: list[str]) -> list[int] | None:
    found = _matches(texts, rf"{_YEAR}[-/](?P<part>\d\d?)", rf"(?P<part>\d\d?)[-/.]{_YEAR}")
    if found and all(int(match["part"]) == (int(match["year"]) + 1) % 100 for match in found):
        return [int(match["year"]) for match in found]  # School and fiscal years, such as 2001/02.
    if found:
        return _in_years([f"{match['year']}m{match['part']}" for match in found], "m", 12)
    name, mark = r"(?P<name>[a-z]{3,9})\.?", "[-_ /,']*"
    found = _matches(texts, name + mark + _YEAR, _YEAR + mark + name, name)
    months = [[n for n, month in enumerate(_MONTHS) if month.startswith(match["name"])] for match in found or []]
    if not found or not all(months):
        return None
    clock = [12 * int(match.get("year", 0)) + month[0] for match, month in zip(found, months, strict=True)]
    gaps = np.diff([*sorted(set(clock)), min(clock) + 12])
    # With no years, November to February may run across New Year.
    return clock if "year" in found[0] or gaps[-1] == gaps.max() else None


def _weeks(texts: list[str]) -> list[int] | None:
    found = _matches(texts, rf"{_YEAR}[-_ ]?w(?P<week>\d\d?)")
    with suppress(ValueError):
        if found:
            return [datetime.date.fromisocalendar(int(m["year"]), int(m["week"]), 1).toordinal() for m in found]
    return None


def _dates(texts: list[str]) -> np.ndarray | None:
    if _matches(texts, r"\d{4}-\d\d?-\d\d?([ t].*)?"):
        with suppress(ValueError):
            return _of_dates(pd.to_datetime([text.upper() for text in texts], format="ISO8601", utc=True))
    readings = []
    for form in _DATE_FORMATS:
        with suppress(ValueError):
            dates = pd.DatetimeIndex([datetime.datetime.strptime(text, form) for text in texts])
            readings.append(_of_dates(dates))
    if len({tuple(np.argsort(clock)) for clock in readings}) > 1:
        raise RankfillError(
            f"The order of the dates {some(texts, len(texts), 3)} is not clear: the day or the month may come first. "
            "Write them as 2001-03-31."
        )
    # 1/2/2001, 1/3/2001 and so on are the same order either way. The evener calendar is the one meant.
    return min(readings, key=lambda clock: _steps(np.unique(clock))[-1], default=None)


def _numbered(texts: list[str]) -> list[int] | None:
    """One wording around a number, as in "wave 3" and "y2001", or the World Bank's "2001 [YR2001]"."""
    if found := _matches(texts, rf"{_YEAR} \[yr\d{{4}}\]", rf"{_YEAR}[-/\u2013]\d{{4}}"):
        return [int(match["year"]) for match in found]
    found = _matches(texts, r"(?P<before>\D*)(?P<number>\d+)(?P<after>\D*)")
    if found and len({(match["before"], match["after"]) for match in found}) == 1:
        before = found[0]["before"]
        if not before.endswith("-") or before[:-1].isalpha() > any(month[:3] == before[:3] for month in _MONTHS):
            return [int(match["number"]) for match in found]
    return None


def _of_dates(dates: pd.DatetimeIndex) -> np.ndarray:
    """Months where no month has two dates, working days where there are no weekends, and otherwise seconds."""
    dates = dates.tz_localize(None)
    seconds, months = (dates - dates.min()).total_seconds().to_numpy(), np.asarray(12 * dates.year + dates.month, float)
    gaps = np.diff(np.unique(seconds)) / 86400
    if len(np.unique(months)) == len(gaps) + 1 and (gaps >= 21).all():
        return np.asarray(dates.year, float) if (gaps > 330).all() and dates.year.nunique() > len(gaps) else months
    if (dates == dates.normalize()).all() and gaps.min() == 1 and dates.day_of_week.max() < 5:
        return np.busday_count(np.datetime64("1970-01-01"), dates.to_numpy("datetime64[D]")).astype(float)
    return seconds
