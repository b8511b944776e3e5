"""Takes one step of each of a batch of instances, and gives the reports that `complete_steps` stores."""

from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import starmap
from typing import Any

import msgspec

from leafwork.bpmn import Process, steps
from leafwork.bpmn.instance import Instance, decode_root
from leafwork.bpmn.model import Reference
from leafwork.bpmn.state import (
    Effects,
    Event,
    Fault,
    FrameRow,
    Interrupter,
    ItemRow,
    Root,
    Start,
    VariableRow,
)
from leafwork.errors import DatabaseUnavailable, Permanent, Snooze
from leafwork.processes import library
from leafwork.store.connections.database import Database
from leafwork.store.processes import definitions, instances
from leafwork.store.processes.definitions import Definition
from leafwork.store.processes.instances import Loaded
from leafwork.store.workers.claims import ClaimedJob

_encode = msgspec.json.Encoder().encode
_decode_start = msgspec.json.Decoder(Start).decode
_decode_events = msgspec.json.Decoder(list[Event]).decode


def take_steps(database: Database, jobs: Sequence[ClaimedJob]) -> list[bytes | Exception]:
    try:
        now, as_of, loaded = database.run(instances.load([job.id for job in jobs]))
        batch, by_id = _Batch(database, now), {each.id: each for each in loaded}
        return [batch.step(job, by_id.get(job.id), as_of.get(job.id)) for job in jobs]
    except DatabaseUnavailable:
        raise Snooze(1) from None


class _Batch:
    """Caches the definitions that it looks up. It lives for one batch, so a new deployment is soon seen."""

    def __init__(self, database: Database, now: datetime) -> None:
        self.database, self._now = database, now
        self._processes: dict[int, tuple[Definition, Process]] = {}
        self._found: dict[tuple[object, ...], int | None] = {}

    def step(self, job: ClaimedJob, loaded: Loaded | None, as_of: str | None) -> bytes | Exception:
        try:
            return _encode(
                self._advance(loaded, as_of)
                if loaded and loaded.definition
                else self._begin(job, loaded, as_of)
            )
        except DatabaseUnavailable:
            raise
        except Exception as error:  # fails this instance's step, and not the batch
            return error

    def find(self, kind: definitions.Kind, id: str, **which: Any) -> int | None:
        if (query := (kind, id, *which.items())) not in self._found:
            found = self.database.run(definitions.find(kind, id, **which))
            self._found[query] = found.key if found else None
        return self._found[query]

    def _process(self, key: int) -> tuple[Definition, Process]:
        if key not in self._processes:
            definition = self.database.run(definitions.by_key(key))
            if not definition or definition.kind != "process":
                raise Permanent(f"no process has the key {key}.")
            self._processes[key] = definition, self.database.follow(library.process(definition))
        return self._processes[key]

    def _version_for(self, job: int, process: str) -> int:
        """The version that was the latest when the job was enqueued, or else the latest."""
        latest = self.find("process", process)
        if latest is None:
            raise Permanent(f"no process {process!r} is deployed. Deploy it, and then retry this job.")
        return (latest > job and self.find("process", process, before=job)) or latest

    def _begin(self, job: ClaimedJob, loaded: Loaded | None, as_of: str | None) -> Effects:
        try:
            start = _decode_start(job.args)
            definition, process = self._process(start.definition or self._version_for(job.id, start.process))
            effects = Effects(job.id, definition.key, as_of=as_of, keep=process.keep)
            instance = Instance(process, Root(), effects, _Storage(self, job.id, definition), self._now)
            steps.begin(instance, process.root, start)
        except (msgspec.ValidationError, Fault) as error:
            raise Permanent(f"the instance cannot start: {error}") from None
        return steps.advance(instance, _decode_events(loaded.events) if loaded else [])

    def _advance(self, loaded: Loaded, as_of: str | None) -> Effects:
        if loaded.root == msgspec.Raw(b"null"):
            raise Permanent("the instance has ended, and cannot go on. Start a new one.")
        definition, process = self._process(loaded.definition)
        effects = Effects(loaded.id, last_event=0, as_of=as_of)
        storage = _Storage(self, loaded.id, definition)
        instance = Instance(process, decode_root(loaded.root), effects, storage, self._now)
        events = _decode_events(loaded.events)
        scopes = {0, *(scope for event in events for scope in event.scopes)}
        instance.load(
            scopes, list(starmap(FrameRow, loaded.frames)), list(starmap(VariableRow, loaded.variables))
        )
        return steps.advance(instance, events)


class _Storage:
    """Reads the parts of an instance that were not loaded with it, when a step needs them."""

    def __init__(self, batch: _Batch, instance: int, definition: Definition) -> None:
        self._batch, self._instance, self._definition = batch, instance, definition
        self._run = batch.database.run

    def scopes(self, ids: Collection[int]) -> tuple[list[FrameRow], list[VariableRow]]:
        frames, variables = self._run(instances.scopes(self._instance, ids))
        return list(starmap(FrameRow, frames)), list(starmap(VariableRow, variables))

    def value(self, scope: int, name: str) -> str:
        return str(self._run(instances.value(self._instance, scope, name)), "utf-8")

    def shared(self, key: str) -> str:
        return str(self._run(instances.shared_value(key)), "utf-8")

    def frames_of(self, body: int) -> list[FrameRow]:
        return list(starmap(FrameRow, self._run(instances.frames(self._instance, body))))

    def items(self, body: int, first: int, last: int) -> list[ItemRow]:
        return list(starmap(ItemRow, self._run(instances.items(self._instance, body, first, last))))

    def pending(self, scopes: Collection[int], last_event: int) -> dict[int, int]:
        return self._run(instances.pending(self._instance, scopes, last_event))

    def interruption(self, interrupters: list[Interrupter]) -> int | None:
        return self._run(instances.interruption(self._instance, interrupters))

    def find(self, reference: Reference) -> int | None:
        deployment = self._definition.deployment if reference.binding == "deployment" else None
        return self._batch.find(
            reference.kind, str(reference.id), version_tag=reference.version_tag, deployment=deployment
        )
