"""The column-wise CSV formatter, against the row-wise one."""

from hypothesis import given
from hypothesis import strategies as st

from orec_sim.utils.io.csv_files import format_records, format_rows

TEXT = st.none() | st.text("=a,\"'\n\r ", max_size=3)
MIXED = st.none() | st.sampled_from([1, 1.0, True, "1", "-1"])


@given(st.lists(st.tuples(TEXT, st.none() | st.integers(), st.none() | st.floats(), MIXED)))
def test_records_are_formatted_as_rows_are(records):
    assert format_records(records) == format_rows(records)
