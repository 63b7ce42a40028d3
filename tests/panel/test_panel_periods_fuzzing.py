import datetime
from contextlib import suppress

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from rankfill import RankfillError
from rankfill.panel.periods import Calendar

PIECES = ["2001", "1999", "0000", "9999", "0", "1", "02", "12", "13", "31", "53", "1e308", "inf", "nan", "²", "٣"]
PIECES += [*"-/. :_QmWHT", "Mar", "sept", "wave", "+01:00", "9" * 400]
FORMS = ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y"]
FORMS += ["%Y-%m", "%Y%m", "%b %Y", "%Ym%m", "%m/%Y", "%G-W%V", "%Y", "y%Y"]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), min_size=2, max_size=4))
def test_any_text_gives_a_calendar_or_a_clear_error(texts):
    with suppress(RankfillError):
        calendar, places = Calendar.of(pd.Series(texts[1:]))
        assert (np.diff(calendar.steps) > 0).all()
        assert set(places) == set(range(len(calendar.labels)))
        assert not np.isnan(calendar.step_of(texts[0]))


@settings(max_examples=200)
@given(
    st.lists(st.dates(datetime.date(1900, 1, 1), datetime.date(2099, 12, 31)), min_size=2, max_size=5),
    st.sampled_from(FORMS),
)
def test_dates_are_never_put_in_a_wrong_order(dates, form):
    with suppress(RankfillError):
        _, places = Calendar.of(pd.Series([date.strftime(form) for date in dates]))
        assert (np.diff(places[np.argsort(dates)]) >= 0).all()
