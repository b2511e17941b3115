"""The fast cell formatters give the same text as the general ones."""

from datetime import datetime
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from edgesound.protocol.timestamps import MAX_UNIX_S, format_time
from edgesound_gateway.exports.cells import (
    TimeFormatter,
    format_csv_cell,
    format_csv_line,
    format_time_cell,
)


@given(st.floats(0, MAX_UNIX_S))
def test_format_time_cell_equals_format_time(unix_s):
    assert format_time_cell(unix_s) == format_time(unix_s)


@given(st.text('a1é =+-@,"\t\r\n', min_size=1, max_size=4))
def test_format_csv_cell_equals_format_csv_line(text):
    assert f"{format_csv_cell(text)}\n" == format_csv_line([text])


@given(
    st.integers(1_400_000_000_000, 4_000_000_000_000),
    st.sampled_from([None, 0.0, 3.0, 2.5, 3000.0]),
    st.sampled_from(["Europe/Paris", "Asia/Kathmandu", "America/St_Johns"]).map(ZoneInfo),
)
def test_format_times_equals_isoformat(unix_ms, duration_s, zone):
    formatter = TimeFormatter(zone)
    for start_s in unix_ms / 1000, unix_ms / 1000 + 400:
        end = "" if duration_s is None else format_time(start_s + duration_s)
        local_start = datetime.fromtimestamp(start_s, zone).isoformat(timespec="milliseconds")
        expected = f"{format_time(start_s)},{end}", local_start
        assert formatter.format_times(start_s, duration_s) == expected
