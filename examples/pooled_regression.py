"""From a table with holes to a pooled regression, and how far it rests on missingness at random. Needs statsmodels."""

from pathlib import Path

import statsmodels.formula.api as smf

import rankfill as rf

FORMULA = "Ozone ~ Q('Solar.R') + Wind + Temp"


def pooled(table, shift=0):
    """The regression, supposing that the missing ozone was `shift` ppb above that of like days."""
    tables = rf.impute_multiple(table, m=20, shift={"Ozone": shift})
    return rf.pool([smf.ols(FORMULA, completed).fit() for completed in tables])


if __name__ == "__main__":
    air = rf.read_table(Path(__file__).parent / "data/airquality.csv")
    print(f"{air.isna().any(axis=1).sum()} of {len(air)} days have a hole.", pooled(air).round(3), sep="\n")
    for shift in (-20, 0, 20):
        wind = pooled(air, shift).loc["Wind"]
        print(f"Ozone {shift:+} ppb: wind has the slope {wind.estimate:.2f} ({wind.lower:.2f} to {wind.upper:.2f})")
