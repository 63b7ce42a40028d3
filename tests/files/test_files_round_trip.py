"""Tables written by Python's csv module are read rightly, and come back filled and otherwise the same."""

import contextlib
import csv
import io
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankfill.core.errors import RankfillError
from rankfill.files.options import ReadOptions
from rankfill.files.read import read_source
from rankfill.files.write import write_filled

quick = settings(max_examples=int(os.environ.get("EXAMPLES", 40)), derandomize=True, deadline=None, database=None)
labels = st.text("abé€ß ,;|:\t\"'\r\n#", max_size=8).map("x{}z".format)
numbers = st.none() | st.floats(-1e9, 1e9).map(lambda value: round(value, 2)) | st.integers(-99, 99)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trip")


@quick
@given(
    rows=st.lists(st.tuples(labels, numbers, numbers), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Prices by city\n\n"]),
)
def test_round_trip(folder, rows, delimiter, decimal, line_end, quoting, codec, title):
    rows = [("first", 1.5, 2.5), *rows]

    def saved(hole):
        lines = []
        for label, *values in [("name", "a", "b"), *rows]:
            cells = [hole if v is None else str(v).replace(".", decimal) for v in values]
            csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow([label, *cells])
            lines.append(line.getvalue().removesuffix("\r\n") + line_end)
        return (title + "".join(lines)).encode(codec)

    (path := folder / "in.csv").write_bytes(saved(""))
    source = read_source(path)
    assert source.frame["name"].tolist() == [row[0] for row in rows]
    np.testing.assert_array_equal(source.frame[["a", "b"]], np.array([row[1:] for row in rows], dtype=float))
    write_filled(source, source.frame.fillna({"a": 7.5, "b": 7.5}), out := folder / "out.csv")
    assert out.read_bytes() == saved(f"7{decimal}5")


@quick
@given(
    pieces=st.lists(st.sampled_from([*'12,,;" \t:|\n\n\r.-a\x00', "NA", "\n1,2", "2020", "::"]), max_size=30),
    delimiter=st.sampled_from([None, None, ",", "::", "spaces", " "]),
)
def test_any_text_is_refused_or_filled_in_the_right_places(folder, pieces, delimiter):
    (path := folder / "in.txt").write_bytes("".join(pieces).encode())
    source = None
    with contextlib.suppress(RankfillError):
        source = read_source(path, ReadOptions(delimiter=delimiter))
    if source is not None:
        filled = source.frame.fillna(dict.fromkeys(source.frame.select_dtypes(float), 77777.0))
        write_filled(source, filled, out := folder / "out.txt")
        holes = source.frame.select_dtypes(float).isna().to_numpy().sum()
        assert out.read_text().translate(str.maketrans("", "", ",. ")).count("77777") == holes
