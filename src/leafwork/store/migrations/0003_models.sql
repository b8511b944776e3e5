-- ==== Work that has been interrupted (see waits/interruptions.sql) ====

alter table wait add interrupters bigint[]; -- pairs of an owner and an id: the waits whose events would end this one
create index wait_interruptible on wait (owner) where interrupters is not null;
alter type opening add attribute interrupters bigint[];

-- ==== How long an instance that never took a step is kept ====

drop view if exists definition_record;
alter table definition add keep double precision; -- the seconds that its property leafwork:keep gives

-- ==== The job that a new wait starts (see waits/waits.sql) ====

create type awaited_job as (
  id bigint, owner bigint, wait integer, type text, args text, name text, max_attempts integer, due timestamptz,
  manual boolean -- no worker claims it: it stands in `waiting` until the engine ends it
);

-- ==== Start events that outlast a version (see processes/definitions.sql and processes/start_timers.sql) ====

alter table start_event add since bigint; -- the key of the version from which on each has had this topic
update start_event set since = definition;

create table start_timer (
  job bigint primary key, -- for its next time
  process text collate "C" not null,
  definition bigint not null, -- the version that it starts
  element text not null,
  ended_at timestamptz -- when a version without this timer was deployed
);
create index start_timer_processes on start_timer (process);

insert into start_timer
select timer.id, latest.id, latest.key, timer.args ->> 'event'
from (
  select id, args::json from job
  where type = 1 and wait is null -- leafwork:timer
    and not exists (select from outcome where job = id and state = 'succeeded')
  offset 0) timer
join (select distinct on (id) id, key from definition where kind = 'process' order by id, version desc) latest
  on latest.key::text = timer.args ->> 'definition' and timer.args ->> 'event' is not null;
