"""Reading all that is known of one job, as of one moment."""

from leafwork.jobs.records import Record
from leafwork.store.operation import Operation, select

_RECORD = """
select json_build_object(
  'status', status, 'detail', {{schema}}.read_detail(id), 'claim', {{schema}}.read_claim(id))
from (select $1::text::bigint) job (id), {{schema}}.read_status(id) status where status is not null
"""


def read(id: int) -> Operation[Record | None]:
    return select(_RECORD, str(id), returns=Record | None)
