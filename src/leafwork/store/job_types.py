"""Reading and writing the job-type table."""

from collections.abc import Iterable

import msgspec

from leafwork.jobs.tasks import TaskDefinition
from leafwork.store.operation import Operation, call, select


class JobType(msgspec.Struct, frozen=True):
    name: str
    index: int
    reserved: bool


class Collision(msgspec.Struct, frozen=True):
    """A stored type that is left out of the table. `now_means` is the reserved type in its way."""

    name: str
    index: int
    now_means: str

    def __str__(self) -> str:
        taken = "name" if self.name == self.now_means else f"index {self.index}"
        return f"the {taken} of job type {self.name!r} now belongs to the built-in {self.now_means!r}"


class Orphan(msgspec.Struct, frozen=True):
    """An index that no name stands for, and how many live jobs carry it."""

    index: int
    jobs: int

    def __str__(self) -> str:
        return (
            f"index {self.index} is orphaned, so nobody is given its {self.jobs} live jobs. To put its row "
            f"back: insert into job_type (index, name) values ({self.index}, 'its name')"
        )


class Move(msgspec.Struct, frozen=True, rename="camel"):
    """What the repair did with one stored type."""

    name: str
    index: int
    new_name: str
    new_index: int


def listing(relation: str) -> str:
    return f"select coalesce(json_agg(listed order by index), '[]') from {relation} listed"


def intern(names: list[str]) -> Operation[None]:
    return call("intern", ("text[]", names))


def intern_one(name: str) -> Operation[int | None]:
    return call("intern_one", ("text", name), returns=int | None)


def index_of(name: str) -> Operation[int | None]:
    return select("select index from {{schema}}.known_type where name = $1::text", name, returns=int | None)


def name_of(index: int) -> Operation[str | None]:
    query = "select to_json(name) from {{schema}}.known_type where index = $1::text::numeric"
    return select(query, str(index), returns=str | None)


def known() -> Operation[list[JobType]]:
    return select(listing("{{schema}}.known_type"), returns=list[JobType])


def collisions() -> Operation[list[Collision]]:
    return select(listing("{{schema}}.collision"), returns=list[Collision])


def orphans() -> Operation[list[Orphan]]:
    return call("orphaned_indexes", returns=list[Orphan])


def repair() -> Operation[list[Move]]:
    return call("repair_types", returns=list[Move])


def declare(tasks: Iterable[TaskDefinition]) -> Operation[None]:
    rows = [{**msgspec.structs.asdict(task.kind), "name": task.name, "queue": task.queue} for task in tasks]
    return call("declare_tasks", ("json", [{k: v for k, v in row.items() if k != "type"} for row in rows]))
