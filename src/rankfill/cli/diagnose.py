"""rankfill diagnose."""

from typing import Annotated

from cyclopts import Parameter

from rankfill.cli.shared import COMMON, READING, Common, File, Reading


def diagnose(
    file: File,
    /,
    *,
    row: Annotated[str | None, Parameter(alias=["--unit", "--user"])] = None,
    column: Annotated[str | None, Parameter(alias=["--time", "--item"])] = None,
    value: Annotated[str | None, Parameter(alias=["--outcome", "--rating"])] = None,
    treated: str | None = None,
    reading: Reading = READING,
    common: Common = COMMON,
) -> None:
    """Describe a table's holes, test whether they are random, and say which methods are valid.

    Example: `rankfill diagnose examples/data/airquality.csv`

    Parameters
    ----------
    file
        Delimited text, a spreadsheet, Parquet or Stata, or - for standard input.
    row
        For a file with one line a cell: the column that names its unit or user.
    column
        The one that names its time or item.
    value
        The one that holds its outcome or rating.
    treated
        The 0/1 column that marks the cells whose untreated value is missing.
    """

    common.check([], [file])
    source = common.read(file, reading)

    from rankfill.core import progress
    from rankfill.tables.diagnose import diagnose

    names = {"row": row, "column": column, "value": value, "treated": treated}
    with progress.shown(not common.quiet):
        result = diagnose(source.frame, **names, random_state=common.seed, n_jobs=common.threads)
    common.deliver(result, source)
    if not common.json:
        print(result.summary())
