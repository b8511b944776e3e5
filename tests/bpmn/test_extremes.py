"""What a model computes is held to the limits that values from outside are."""

import pytest
from drawing import catch, model, on, script, user, zeebe


@pytest.mark.parametrize(
    ("date", "year", "active"),
    [("9999-12-31T23:59:59Z", 9998, ["timer"]), ("0001-01-01T00:00:00Z", 1970, ["ask"])],
)
def test_a_timer_at_an_end_of_the_calendar_is_due_at_a_time_that_can_be_shown(
    run_model, sql, date, year, active
):
    timer = catch("timer", on("timer", date, form="timeDate"))
    assert run_model(model("start > timer > ask", timer, user("ask"))).active == active
    years = "select extract(year from run_at at time zone 'UTC') from jobs where type = 'leafwork:timer'"
    assert sql(years) == [(year,)]


def test_a_due_date_past_the_stated_years_is_their_last_day(app, run_model):
    running = run_model(
        model("start > ask", user("ask", zeebe("taskSchedule", dueDate="=due"))), due="9999-12-31T23:59:59Z"
    )
    assert (running.active, app.user_tasks.list()[0].due_at.year) == (["ask"], 9998)


def test_a_result_that_is_nested_too_deeply_is_an_incident(run_model):
    nest = script("nest", "deep", "={f: function(n) if n = 0 then 1 else [f(n - 1)], r: f(101)}.r")
    assert "limit of 100 levels" in run_model(model("start > nest", nest)).incident.message
