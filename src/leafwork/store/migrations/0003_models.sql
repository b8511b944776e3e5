-- ==== The time as of which a step acts (see process_pending.sql) ====

alter table event add as_of timestamptz not null default statement_timestamp();
alter table instance add as_of timestamptz; -- that of its last step
alter table wait add as_of timestamptz; -- set if it is for a message, a signal, or a job of the engine's own
update wait set as_of = statement_timestamp() where topic is not null or job in (select id from instance);
alter type opening add attribute as_of timestamptz;
alter type step add attribute as_of timestamptz;

-- A signal is stored as a message too. It goes once to each wait, which message_use.process then names.
alter table message add sent_at timestamptz not null default '-infinity';
alter table message_use add instance bigint;

drop function if exists use_message(message, text), deliver(wait[], bigint, text), choose_waits(text, text),
  start_by_event(start_event, text, text), start_buffered(text, text), plant_root(text, json, text),
  next_events(bigint), behind(bigint[], bigint),
  fail_by_key(bigint, bigint, text, integer, double precision, text[]);

-- ==== How long instances are kept ====

alter type step add attribute keep double precision;

-- The trees of the instances that are stored already are kept for 30 days too, unless an instance has its own time.
update job set keep = greatest(
  wanted.keep, coalesce(job.keep, (select keep from task where type = job.type), case when not is_instance then 86400 end))
from (select root, max(coalesce(keep, 30 * 86400)) as keep from job where is_instance and wait is null group by root) wanted
where id = wanted.root;

with extended as (
  select expiry.id as batch, job.id, finished_at, finished_at + keep * interval '1 second' as until
  from expiry, unnest(jobs) listed (id) join job using (id)
  where finished_at + keep * interval '1 second' > expires_at and job.id in (select root from job where is_instance)
), shortened as (
  update expiry set jobs = array(select unnest(jobs) except select unnest(moved.ids))
  from (select batch, array_agg(id) as ids from extended group by batch) moved where id = batch)
insert into expiry (expires_at, finished_at, jobs)
select until, finished_at, array_agg(id) from extended group by until, finished_at;
