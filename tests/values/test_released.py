import json

from values.released import STORED, VALUES, task_for


def test_arguments_that_the_first_release_stored_still_arrive(app):
    stored = json.loads(STORED.read_text())
    handles = {name: app.enqueue(app.job(task_for(app, name).name, **stored[name])) for name in VALUES}
    app.work(drain=True)
    assert {name: handle.result() for name, handle in handles.items()} == {
        name: value for name, (_, value) in VALUES.items()
    }


def test_the_json_is_still_what_other_languages_were_given(app):
    stored = json.loads(STORED.read_text())
    written = {name: task_for(app, name).job(value).args for name, (_, value) in VALUES.items()}
    assert {name: args["value"] for name, args in written.items() if args != stored[name]} == {
        "attrs with a private field": {"id": 1, "_balance": 0},
        "model": {"name": "a"},
        "alias that is not read": {},
        "validated bytes": "-_8=",
    }
