import gzip
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankfill.core.errors import RankfillError
from rankfill.files.read import read_source, read_table

AWKWARD = Path(__file__).with_name("awkward")
EXPECTED = json.loads((AWKWARD / "expected.json").read_text(encoding="utf-8"))
PLAIN = "city,x,y\nBonn,1.5,10\nBern,,20\n"
ROWS = [["Bonn", 1.5, 10], ["Bern", None, 20]]


def rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_files(name):
    frame = read_table(AWKWARD / name)
    unnamed = [f"column{j + 1}" for j in range(frame.shape[1])]
    assert list(frame) == (EXPECTED[name]["columns"] or unnamed)
    assert rows(frame) == EXPECTED[name]["rows"]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", " | "),
        PLAIN.replace(",", ", "),
        PLAIN.replace("\n", ",\n"),
        PLAIN + ",,\n,,\n\x1a",
        PLAIN + "Total,1.5,30\n",
        PLAIN + "Source: office, 2024\nAll rights reserved\n",
        PLAIN + ",,\nData from the statistics office,,\n",
        "```csv\n" + PLAIN + "```\n",
        "# Exported: 2024, by me, at noon\n# Rows: 2\n" + PLAIN,
        "Prices, by city\n" + PLAIN,
        "Year,2024,\nPlace,,Values\n" + PLAIN,
        'Prices, by city\n"city"; "x"; "y"\n "Bonn" ;1,5;10\nBern;;20',
        "city,x,y\nBonn,1.5,10,,\n   \n,,\nBern,NA,20\n",
        "city    x   y\n Bonn 1.5  10\n Bern  NA  20  \n",
        "city x y\nBonn 1.5 10\nBern  20\n",
        "city x y\nBonn 1,5 10\nBern NA 20\n",
        ("\ufeff" + PLAIN).encode("utf-16-be"),
        gzip.compress(PLAIN.encode()),
    ],
)
def test_untidy_files_read_like_the_clean_one(saved, content):
    frame = read_table(saved(content))
    assert list(frame) == ["city", "x", "y"]
    assert rows(frame) == ROWS
    assert list(frame.dtypes)[1:] == [np.float64, np.int64]
    assert isinstance(frame.index, pd.RangeIndex)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12.5%", "0", "7 %"], [12.5, 0, 7]),
        (["$1,200.50", "-$3", "$-4", "5"], [1200.5, -3, -4, 5]),
        (["1\u00a0234,5 €", "\u22122,25 €"], [1234.5, -2.25]),
        (["1'234.5", "1,23,456.5"], [1234.5, 123456.5]),
        (["1e-12", "+.5", "5.", "1.5E+3"], [1e-12, 0.5, 5, 1500]),
        (["inf", "-Infinity", "1"], [np.inf, -np.inf, 1]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1.5", "None", "-", "null", "?", "NaN", "n.a.", "...", "#N/A"], [1.5] + [None] * 8),
        (["007", "12"], ["007", "12"]),
        (["9007199254740993", "1"], ["9007199254740993", "1"]),
        (["01.02.2024", "2024-03-01"], ["01.02.2024", "2024-03-01"]),
        (["male", "NA", "female"], ["male", None, "female"]),
        (["None", "Mild", "Na", "-"], ["None", "Mild", "Na", "-"]),
        (["Bo\u00eb", "Boe\u0308"], ["Bo\u00eb", "Bo\u00eb"]),
        (['5" nail', '"a\tb"', '"two\r\nlines"'], ['5" nail', "a\tb", "two\r\nlines"]),
    ],
)
def test_what_a_column_means(saved, cells, values):
    frame = read_table(saved("id\tv\n" + "".join(f"row\t{cell}\n" for cell in cells)))
    assert [row[1] for row in rows(frame)] == values


@pytest.mark.parametrize(
    ("content", "names", "count"),
    [
        ("1,2,3\n2,,6\n3,6,9\n", ["column1", "column2", "column3"], 3),
        ("1,2,3,4,5\n2,4,,8,10\n3,6,9,12,15\n", [f"column{j}" for j in range(1, 6)], 3),
        ("0,1,2\n1.5,,0.2\n7,1,2\n", ["0", "1", "2"], 2),
        ("sample,400,402,404,406,408\na,1,5,2,3,1\n", ["sample", "400", "402", "404", "406", "408"], 1),
        ("Kant,1724,1804\nMill,1806,1873\nWeil,1909,1943\n", ["column1", "column2", "column3"], 3),
        ("Bonn,,\nBern,1,2\nLyon,3,4\n", ["column1", "column2", "column3"], 3),
        (",400.5,403\na,1,2\nb,3,4\n", ["column1", "400.5", "403"], 2),
        ("a,b\n1,2\n#N/A,#N/A\n", ["a", "b"], 2),
        (",x\na,1\nb,2\n", ["column1", "x"], 2),
        ('"x" "y"\n"1" 1.5 2\n"2" NA 3\n', ["column1", "x", "y"], 2),
        ("x,x,x.1,\n1,2,3,4\n", ["x", "x.2", "x.1", "column4"], 1),
        ('"a""b",it\'s\n1,2\n', ['a"b', "it's"], 1),
        ("a,b\nu,v\nw,z\n", ["a", "b"], 2),
        ("x\n1,5\n2,25\n", ["x"], 2),
        ("x\n\n1.5\n\n2\n", ["x"], 4),
        ("city name\nNew York\nBonn\n", ["city name"], 2),
        ("id,list\na,1|2|3\nb,4|5|6\n", ["id", "list"], 2),
        ("a,b\n1,2\n,\n3,4\n,\n", ["a", "b"], 3),
        ("rank,x\n#1,2\n#2,3\n#3,\n", ["rank", "x"], 3),
        ("kind,x\nTotal,2\nPart,1\nTotal,5\n", ["kind", "x"], 3),
        (PLAIN + "Lyon,,\n", ["city", "x", "y"], 3),
        (PLAIN + "\nLyon,,\n", ["city", "x", "y"], 3),
        (PLAIN + "Democratic Republic of the Congo\n", ["city", "x", "y"], 3),
        ("city,x,y\nLyon\nBonn,1,2\nRome,3\n", ["city", "x", "y"], 3),
        ("a,b\n1,2\n\n3\n", ["a", "b"], 2),
    ],
)
def test_finding_the_table(saved, content, names, count):
    frame = read_table(saved(content))
    assert (list(frame), len(frame)) == (names, count)


@pytest.mark.parametrize(
    ("content", "message", "options", "last_row"),
    [
        (
            'T\n\nk,x\n"a\nb",1\nc,2\nd,oops\n',
            "'x'.*line 7.*'oops'.*--missing",
            {"missing": "oops"},
            ["d", None],
        ),
        ("k,x\na,1\nb,2\nc,3+\n", "--text 'x'", {"text": [" X"]}, ["c", "3+"]),
        ("k,x\n,mm\na,1\nb,2\n", "--skip 2", {"skip": 2}, ["b", 2]),
        ("k;x\na;1,234\nb;5\nc;2,500\n", "'1,234' on line 2.*--decimal", {"decimal": ","}, ["c", 2.5]),
        ("k;x\na;2.500\n", "--decimal", {"decimal": ","}, ["a", 2500]),
        ("k;x\na;1.5\nb;2,5\n", "'1.5' on line 2 and '2,5' on line 3", {"text": "x"}, ["b", "2,5"]),
        ("k,x\na,12%\nb,0.12\n", "mixes units", {"text": "x"}, ["b", "0.12"]),
        ("k,x\na,1\nb,2\nc,3,4\n", "Line 4 has 3 cells", {"skip": [4]}, ["b", 2]),
        ("a b c\n1 2 3\n4 5 6\n7 8\n", "Line 4 has 2 cells", {"delimiter": "space"}, [7, 8, None]),
        ("0,1,2\n2,0,1\n", "--header or --no-header", {"header": False}, [2, 0, 1]),
        ("item,1,2,3\na,5,3,4\n", "--header or --no-header", {"header": True}, ["a", 5, 3, 4]),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16"}, [1, 2]),
    ],
)
def test_an_error_names_the_flag_that_settles_it(saved, content, message, options, last_row):
    path = saved(content)
    with pytest.raises(RankfillError, match=message):
        read_table(path)
    assert rows(read_table(path, **options))[-1] == last_row


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\ufeff \n,,\n", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        (b"PK\x03\x04abc", {}, "not a spreadsheet"),
        (bytes(range(256)), {}, "not text"),
        (gzip.compress(PLAIN.encode())[:-9], {}, "cut short"),
        (b"PAR1\x15\x04abc", {}, "cut short"),
        (PLAIN, {"text": "ciyt"}, "Did you mean 'city'"),
        (PLAIN, {"encoding": "klingon"}, "--encoding"),
        (PLAIN, {"decimal": ";"}, "--decimal"),
        (PLAIN, {"delimiter": ""}, "--delimiter"),
    ],
)
def test_refusals(saved, content, options, message):
    with pytest.raises(RankfillError, match=message):
        read_table(saved(content), **options)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(RankfillError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(RankfillError, match="folder"):
        read_table(tmp_path)


def test_a_file_name_is_not_a_pattern(saved):
    saved("other,file\n1,2\n", "it's a.csv")
    assert rows(read_table(saved(PLAIN, "it's [a]*.csv"))) == ROWS


def test_standard_input_and_pipes(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PLAIN.encode())))
    assert rows(read_table("-")) == ROWS
    if Path("/dev/fd").exists():
        out, into = os.pipe()
        os.write(into, PLAIN.encode())
        os.close(into)
        assert rows(read_table(f"/dev/fd/{out}")) == ROWS
        os.close(out)


def test_codes_are_missing_only_on_request(saved):
    path = saved("k,x\nDE,1.5\nNA,-99.0\nFR,2.5\nUS,-12.0\n")
    source = read_source(path)
    assert source.frame["x"].tolist() == [1.5, -99, 2.5, -12]
    assert any("--missing=-99" in note for note in source.notes)
    assert rows(read_table(path, missing=(-99, "NA")))[1] == [None, None]


def test_empty_rows_on_request(saved):
    assert len(read_table(saved(PLAIN + ",,\n"), empty_rows=True)) == 3
    assert len(read_table(saved("a,b\n1,2\n,\n3,4\n"), empty_rows=False)) == 2


def test_a_late_cell_decides_the_type_and_rows_keep_their_order(saved):
    body = "".join(f"{i},{i},{i},k{i % 7}\n" for i in range(70_000))
    frame = read_table(saved(f"a,b,c,d\n{body}2.5,NA,70000,k0\n"))
    np.testing.assert_array_equal(frame["a"], [*range(70_000), 2.5])
    np.testing.assert_array_equal(frame["b"], [*range(70_000), np.nan])
    assert frame["c"].dtype == np.int64
    assert frame["d"].tolist() == [f"k{i % 7}" for i in range(70_001)]


def test_it_says_what_it_did(saved):
    source = read_source(saved("Preise\n\nort;preis\nKöln;1,5\nBonn;2\n".encode("cp1252")))
    for fact in ("2 rows", "CP1252", "semicolon", "line 3", "decimal comma"):
        assert fact in source.description
    assert "line 1 ('Preise')" in source.notes[0]
