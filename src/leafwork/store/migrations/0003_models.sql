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
