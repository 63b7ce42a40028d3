"""Deciding the role of each column for a front door, and showing the decisions."""

from typing import Any

import numpy as np
import pandas as pd

from rankfill.core.containers import Container
from rankfill.core.errors import RankfillError
from rankfill.core.schema import Schema, learn_schema, untouched_notes
from rankfill.core.settings import check_choice


def read_columns(table: Container, whole_numbers: bool | str, *choices: Any) -> tuple[Schema, list[str]]:
    """The schema and notes on it. `choices` are the roles, the bounds, and the columns to use and to fill."""
    check_choice("whole_numbers", whole_numbers, ("auto", True, False))
    if not table.shape[0]:
        raise RankfillError("There is no observed cell: the table has no rows.")
    schema, notes = learn_schema(table, bool(whole_numbers), *choices)
    notes += untouched_notes(schema, table, np.flatnonzero(~schema.measured))
    if not schema.used.any():
        raise RankfillError(
            "There is no column of numbers or categories to use. If numbers are stored as text, convert them; "
            f"if a column is a category, give it that role. {' '.join(notes)}".strip()
        )
    return schema, notes


def describe_columns(table: Container, schema: Schema) -> pd.DataFrame:
    numeric = np.isin(schema.roles, ("number", "whole number"))
    return pd.DataFrame(
        {
            "column": list(table.all_names),
            "role": schema.roles,
            "used": schema.used,
            "filled": schema.filled,
            "lower": np.where(numeric, schema.lower, np.nan),
            "upper": np.where(numeric, schema.upper, np.nan),
            "levels": list(map(tuple, schema.levels)),
        }
    )
