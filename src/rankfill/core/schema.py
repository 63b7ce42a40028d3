"""What each column of a table is, and which values it may be given."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.containers import Container, row_blocks
from rankfill.core.errors import RankfillError, counted, some
from rankfill.core.settings import check_choice

ROLES = ("number", "whole number", "category", "id", "text", "date")
MOST_LEVELS = 100
_MEASURED = ROLES[:3]
_FEW_LEVELS = 12
_LONGEST_LEVEL = 60  # Characters, on average. Anything longer is prose.

_ID = re.compile(r"(.* )?(id|uid|uuid|guid)|id .*|(.* )?(zip|post|postal) ?code|zip")
_ID_IF_DISTINCT = re.compile(
    r"|unnamed 0|index|idx|key|row ?(names?)?|obs|case|record|serial|seqn|subject|participant|patient|respondent"
    r"|(row|case|record|serial|subject|patient|customer|account|order|invoice|phone) (no|nr|num|number|key)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"((\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([T ,].*)?|(19|20)\d\d-(0\d|1[012])|\d\d?:\d\d(:\d\d)?( ?[ap]m)?)",
    re.IGNORECASE,
)


@storable
@dataclass(frozen=True, eq=False)
class Schema:
    """Each field has an entry for every column of the table."""

    roles: np.ndarray
    levels: list[list[Any]]  # Empty but for categories.
    lower: np.ndarray
    upper: np.ndarray
    used: np.ndarray  # Whether it informs the others.
    filled: np.ndarray

    @property
    def measured(self) -> np.ndarray:
        return np.isin(self.roles, _MEASURED)

    def legal(self, values: np.ndarray, places: Any, rounded: bool = True) -> np.ndarray:
        """The nearest values that the numeric columns at `places` allow."""
        values = values.clip(self.lower[places], self.upper[places])
        if rounded and (whole := self.roles == "whole number").any():
            np.rint(values, out=values, where=whole[places])
            values += 0.0  # No negative zero.
        return values


def learn_schema(
    table: Container,
    whole_numbers: bool,
    roles: Mapping[Any, str] | None = None,
    bounds: Mapping[Any, Any] | None = None,
    use: Iterable[Any] | None = None,
    fill: Iterable[Any] | None = None,
) -> tuple[Schema, list[str]]:
    """Decide what the arguments leave open, and give notes. `rankfill.impute` describes the arguments."""
    names, width, notes = table.all_names, len(table.all_names), []
    least, most, whole = np.full(width, np.nan), np.full(width, np.nan), np.zeros(width, bool)
    least[table.places], most[table.places], whole[table.places] = _ranges(table)
    decided = np.where(whole & whole_numbers, "whole number", "number").astype("U12")
    given = dict(by_place("roles", roles, table))
    levels: list[list[Any]] = [[] for _ in names]
    for place, kind in enumerate(table.kinds()):
        if place in given:
            check_choice(f"The role of {names[place]!r}", role := given[place], ROLES)
            if role in _MEASURED[:2] and kind not in ("number", "boolean"):
                raise RankfillError(f"Column {names[place]!r} is not stored as numbers. Convert it first.")
            decided[place] = role
        elif kind != "number":
            decided[place] = _role_of_labels(table, place, kind)
        elif whole[place] and _is_id(table, place):
            decided[place] = "id"
        if decided[place] == "category":
            levels[place], count = _levels(table, place)
            if not count:
                decided[place] = "text"
            elif count > MOST_LEVELS:
                notes.append(f"Only the {MOST_LEVELS} most frequent of the {count:,} levels of {names[place]!r} count.")

    lower, upper = np.where(least >= 0, 0.0, -np.inf), np.full(width, np.inf)
    for place, pair in by_place("bounds", bounds, table):
        lower[place], upper[place] = _checked_bounds(names[place], decided[place], pair, lower[place])
        if least[place] < lower[place] or most[place] > upper[place]:
            notes.append(f"Column {names[place]!r} has observed values beyond its bounds. They were kept.")
    measured = np.isin(decided, _MEASURED)
    used, filled = (_chosen(what, wanted, table, measured) for what, wanted in (("use", use), ("fill", fill)))
    return Schema(decided, levels, lower, upper, used, filled), notes


def untouched_notes(schema: Schema, table: Container, places: np.ndarray) -> list[str]:
    """A note on these columns, which are neither numbers nor categories, if there are any."""
    if not len(places):
        return []
    names = ", ".join(f"{table.all_names[place]!r} ({schema.roles[place]})" for place in places[:8])
    more = f" and {len(places) - 8:,} more" * (len(places) > 8)
    return [f"{counted(len(places), 'column')} neither used nor filled: {names}{more}."]


def by_place(what: str, given: Mapping[Any, Any] | None, table: Container) -> Iterator[tuple[int, Any]]:
    """The position of each column that a setting names, with its value."""
    if given is None:
        return
    if not isinstance(given, Mapping):
        raise RankfillError(f"{what} must be a dict by column name, not {given!r}.")
    places: dict[Any, list[int]] = {}
    for place, name in enumerate(table.all_names):
        places.setdefault(name, []).append(place)
    for name, value in given.items():
        if name not in places:
            near = difflib.get_close_matches(str(name), [known for known in places if isinstance(known, str)], n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"There are {some(places, len(places))}."
            raise RankfillError(f"{what} names {name!r}, but there is no such column. {hint}")
        yield from ((place, value) for place in places[name])


def _ranges(table: Container) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least and greatest value, and whether all are whole."""
    if table.sparse:
        observed, (least, most) = table.observed(), np.full((2, table.shape[1]), np.nan)
        np.fmin.at(least, observed.cols, observed.values)
        np.fmax.at(most, observed.cols, observed.values)
        fractions = np.bincount(observed.cols[observed.values % 1 != 0], minlength=len(least))
        return least, most, (fractions == 0) & ~np.isnan(least)
    numbers = table.numbers()
    least, most = (extreme.reduce(numbers, initial=np.nan) for extreme in (np.fmin, np.fmax))
    whole = np.isfinite(least) & np.isfinite(most)
    for rows in row_blocks(numbers.shape):
        block = numbers[rows, whole]
        whole[whole] = ~(np.abs(block - np.rint(block)) > 0).any(axis=0)
    return least, most, whole


def _is_id(table: Container, place: int) -> bool:
    """Only a name can tell an id from a count or a year."""
    if not isinstance(name := table.all_names[place], str):
        return False
    words = " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    if not _ID_IF_DISTINCT.fullmatch(words):
        return bool(_ID.fullmatch(words))
    codes, levels = table.factorize(place)
    return len(levels) == len(codes)


def _role_of_labels(table: Container, place: int, kind: str) -> str:
    if kind in ("boolean", "date", "other"):
        return {"boolean": "category", "date": "date", "other": "text"}[kind]
    codes, levels = table.factorize(place)
    count, texts = np.count_nonzero(codes >= 0), [str(level).strip() for level in levels[:MOST_LEVELS]]
    if kind == "categorical" and (len(levels) < count or count <= _FEW_LEVELS):
        return "category"
    if len(levels) < 2 and count < len(codes) / 2:  # A tick mark, beside which a blank is no hole.
        return "text"
    if sum(bool(_DATE.fullmatch(text)) for text in texts) > 0.8 * len(texts):
        return "date"
    if _is_id(table, place):
        return "id"
    repeats = len(levels) < count if len(levels) <= _FEW_LEVELS else len(levels) <= min(count / 2, MOST_LEVELS)
    if repeats and (np.mean([len(text) for text in texts]) <= _LONGEST_LEVEL or count >= 10 * len(levels)):
        return "category"
    return "id" if len(levels) > 0.9 * count and all(text.count(" ") < 3 for text in texts) else "text"


def _levels(table: Container, place: int) -> tuple[list[Any], int]:
    """The levels that count, the most frequent first unless they are two, and how many there are in all."""
    codes, levels = table.factorize(place)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels)) * (len(levels) > 2)
    order = sorted(range(len(levels)), key=lambda code: (-counts[code], str(levels[code])))
    return [levels[code] for code in order[:MOST_LEVELS]], len(levels)


def _checked_bounds(name: Any, role: str, pair: Any, usual_lower: float) -> tuple[float, float]:
    if role not in _MEASURED[:2]:
        raise RankfillError(f"Bounds are for numbers, but the role of {name!r} is {str(role)!r}.")
    ends = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
    if len(ends) != 2 or not all(end is None or (isinstance(end, Real) and end == end) for end in ends):
        raise RankfillError(f"The bounds of {name!r} must be (lower, upper), with None for no change, not {pair!r}.")
    lower, upper = (
        usual if end is None else float(end) for end, usual in zip(ends, (usual_lower, np.inf), strict=True)
    )
    if role == "whole number":
        lower, upper = np.ceil(lower), np.floor(upper)
    if lower > upper or np.inf in (lower, -upper):
        raise RankfillError(f"The bounds of {name!r} leave it no value: {pair!r}. Give the lower one first.")
    return lower, upper


def _chosen(what: str, wanted: Iterable[Any] | None, table: Container, measured: np.ndarray) -> np.ndarray:
    if wanted is None:
        return measured
    names = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
    chosen = np.zeros(len(measured), bool)
    for place, _ in by_place(what, dict.fromkeys(names), table):
        if not measured[place]:
            raise RankfillError(
                f"Cannot {what} {table.all_names[place]!r}: it was taken for an id, text or a date. "
                "Give it the role 'category' or 'number' if it is one."
            )
        chosen[place] = True
    return chosen
