"""rankfill impute."""

from rankfill.cli.shared import COMMON, READING, Common, File, Output, Reading
from rankfill.core.errors import RankfillError


def impute(
    file: File,
    /,
    *,
    output: Output = None,
    method: str = "auto",
    rank: int | None = None,
    penalty: float | None = None,
    k: int | None = None,
    whole_numbers: bool = True,
    cells: str | None = None,
    reading: Reading = READING,
    common: Common = COMMON,
) -> None:
    """Fill the holes in a table's numeric columns, and say how far to trust the result.

    Example: `rankfill impute examples/data/penguins.csv -o filled.csv`

    Parameters
    ----------
    file
        Delimited text or Parquet, or - for standard input.
    output
        Where the filled table goes. The default is standard output.
    method
        One of auto, mean, pca, softimpute, als and neighbors.
    rank
        For pca and als. The default is chosen on held-out cells, like the next two.
    penalty
        For softimpute and als.
    k
        The number of neighbours.
    whole_numbers
        Round the fills of a column that holds only whole numbers.
    cells
        A file for the list of filled cells, with 90% intervals. Its rows count from 0.
    """
    from rankfill.files.read import read_source
    from rankfill.files.write import check_outputs, write_filled, write_frame

    check_outputs([output or "-", cells], [file])
    source = read_source(file, reading)
    common.say(source.description, *(f"Note: {note}" for note in source.notes))

    from rankfill.estimators.methods import estimator_for
    from rankfill.tables.impute import impute

    estimator = estimator_for(method, common.seed, common.threads)
    for name, value in {"rank": rank, "penalty": penalty, "k": k}.items():
        if value is not None:
            if name not in estimator.get_params():
                raise RankfillError(f"--{name} does not apply to --method {method}. See rankfill impute --help.")
            estimator.set_params(**{name: value})
    result = impute(source.frame, estimator, whole_numbers, n_jobs=common.threads, progress=not common.quiet)
    write_filled(source, result.data, output)
    if cells is not None:
        write_frame(result.cells, cells)
    common.say(result.summary())
