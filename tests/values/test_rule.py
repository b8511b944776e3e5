"""A value arrives equal and as the annotated type, or is refused. An ordinary one is not refused."""

import enum
import json
import random
from collections import OrderedDict, defaultdict, deque
from datetime import datetime, time

import pydantic
from values.generated import Draw, shape

from leafwork import InvalidValue

SHAPES = 400


def picture(value):
    """All that a program can see of a value, as text and lists. It does not use the value's own `==`."""
    kind = type(value)
    if isinstance(value, pydantic.BaseModel):
        parts = [value.__dict__, value.model_fields_set, value.model_extra or {}, value.__pydantic_private__]
    elif isinstance(value, OrderedDict):
        parts = list(value.items())
    elif isinstance(value, dict):
        factory = value.default_factory if isinstance(value, defaultdict) else None
        return [kind, repr(factory), sorted(map(picture, value.items()), key=repr)]
    elif isinstance(value, set | frozenset):
        return [kind, sorted(map(picture, value), key=repr)]
    elif isinstance(value, list | tuple | deque):
        parts = [*value, getattr(value, "maxlen", None)]
    elif isinstance(value, datetime | time):
        return [kind, value.isoformat()]
    elif kind.__name__.startswith("Record") and not isinstance(value, enum.Enum):
        names = [name for name in dir(value) if not name.startswith(("__", "_abc"))]
        parts = [{name: getattr(value, name) for name in names}]
    else:
        return [kind, repr(value)]
    return [kind, [picture(part) for part in parts]]


def echo_task(app, name, annotation, arrivals):
    def echo(n, value):
        arrivals[n] = picture(value)
        return value

    echo.__annotations__ = {"value": annotation, "return": annotation}
    return app.task(name, max_attempts=1)(echo)


def test_generated_values_arrive_as_they_were_or_are_refused(app):
    arrivals, jobs, expected, refused, wrongly_refused = {}, [], [], 0, []
    for seed in range(SHAPES):
        annotation, make, _ = shape(random.Random(seed), depth=3)
        task = echo_task(app, f"echo{seed}", annotation, arrivals)
        for n, oddness in enumerate([0, 0, 0.1, 0.2, 0.3, 0.6]):
            value = make(draw := Draw(f"{seed} {n}", oddness, as_arrived=False))
            try:
                jobs.append(task.job(len(jobs), value))
            except InvalidValue as error:
                refused += 1
                if draw.is_ordinary or "at `$.value" not in str(error):
                    wrongly_refused.append((seed, value, str(error)))
            else:
                expected.append((seed, picture(make(Draw(f"{seed} {n}", oddness, as_arrived=True)))))
    assert wrongly_refused == []
    assert refused > SHAPES / 2

    handles = app.enqueue_many(jobs)
    app.work(drain=True)
    for n, (job, handle, (seed, wanted)) in enumerate(zip(jobs, handles, expected, strict=True)):
        assert (seed, picture(handle.result())) == (seed, wanted)
        assert (seed, arrivals[n]) == (seed, wanted)
        assert json.loads(json.dumps(job.args, allow_nan=False)) == job.args
