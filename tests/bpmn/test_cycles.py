from datetime import datetime

import msgspec
import pytest

from leafwork.bpmn import timers


def firings(cycle, now, most=4, down_until=None):
    """When a cycle is due, if each firing is on time or as soon as an outage ends."""
    now, due = datetime.fromisoformat(now), []
    timer = timers.first("timeCycle", cycle, now)
    while timer and len(due) < most:
        due.append(f"{timer.due:%m-%d %H:%M}")
        stored = msgspec.json.decode(msgspec.json.encode(timer), type=timers.Timer)
        timer = timers.following(stored, max(timer.due, datetime.fromisoformat(down_until or str(now))))
    return ", ".join(due)


@pytest.mark.parametrize(
    ("cycle", "expected"),
    [
        ("R3/2028-03-25T09:00:00+01:00[Europe/Berlin]/P1D", "03-25 08:00, 03-26 07:00, 03-27 07:00"),
        ("R3/2028-03-25T09:00:00@Europe/Berlin/P1D", "03-25 08:00, 03-26 07:00, 03-27 07:00"),
        ("R3/2028-03-25T02:30:00+01:00[Europe/Berlin]/P1D", "03-25 01:30, 03-26 01:30, 03-27 00:30"),
        ("R2/2028-03-25T09:00:00+01:00[Europe/Berlin]/PT24H", "03-25 08:00, 03-26 08:00"),
        ("R2/2028-03-25T09:00:00+01:00[GMT+01:00]/P1W", "03-25 08:00, 04-01 08:00"),
        ("R3/2028-01-31T09:00:00Z/P1M", "01-31 09:00, 02-29 09:00, 03-31 09:00"),
        ("0 0 9 15W * ?", "01-14 09:00, 02-15 09:00, 03-15 09:00, 04-14 09:00"),
        ("0 0 9 L-3 * *", "01-28 09:00, 02-26 09:00, 03-28 09:00, 04-27 09:00"),
        ("0 0 9 1-7 * MON", "01-03 09:00, 02-07 09:00, 03-06 09:00, 04-03 09:00"),
        ("0 0 9 ? * 6-7", "01-01 09:00, 01-02 09:00, 01-08 09:00, 01-09 09:00"),
        ("@midnight", "01-02 00:00, 01-03 00:00, 01-04 00:00, 01-05 00:00"),
    ],
)
def test_a_cycle_keeps_to_its_calendar(cycle, expected):
    assert firings(cycle, "2028-01-01T06:00Z") == expected


def test_after_an_outage_a_cycle_keeps_its_time_of_day_and_its_number_of_firings():
    due = firings("R3/2028-01-02T09:00:00Z/P1D", "2028-01-01T06:00Z", down_until="2028-01-10T14:23Z")
    assert due == "01-02 09:00, 01-11 09:00, 01-12 09:00"


def test_a_timer_that_was_stored_without_its_start_goes_on_from_its_last_time():
    stored = msgspec.convert({"due": "2030-01-31T09:00:00Z", "every": "PT1H", "left": 1}, timers.Timer)
    timer = timers.following(stored, datetime.fromisoformat("2030-01-31T11:30Z"))
    assert (timer.due, timer.left) == (datetime.fromisoformat("2030-01-31T12:00Z"), 0)
