-- ==== Unique keys ====

alter table unique_key
  add follow_up bigint, -- the job that takes the key over when `job` has ended
  add not_before timestamptz; -- when the `unique_for` of the job before `job` ends

-- Jobs with a unique key whose next attempt has not been claimed. unique_starts.sql says how they are locked.
create table unstarted (
  job bigint primary key,
  closed boolean not null default false -- it waits for the transactions that have joined it, and takes no others
);
create index unstarted_closed on unstarted (job) where closed;

-- Keys whose holder or follow-up ended while another transaction had them locked. A later claim sees to them.
create table unique_review (
  id bigint generated always as identity primary key,
  type integer not null,
  key text collate "C" not null
);

insert into unstarted
select id from unique_key join job on id = unique_key.job
where until is null and returned is null and not is_instance and not id <@ (
  select coalesce(range_agg(run), '{}') from lease, unnest(jobs) run);

alter table unstarted set (
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
  vacuum_truncate = off, vacuum_index_cleanup = on);

drop function if exists reserve_keys(integer[], text[], bigint[]);
drop function if exists yields(text, integer, boolean, boolean);
drop function if exists take_keys(forest, bigint[], kind[], integer[], text[], boolean);
drop function if exists write_nodes(forest, bigint[], kind[], integer[], integer[], text[], job[], timestamptz);

-- ==== Deaths ====

-- Deaths that are yet to be logged, or to be passed to on_dead hooks: a row for each of the two. A row has all
-- that is to be told, since its job may be retried or deleted first.
create table dead_job_outbox (
  id bigint generated always as identity primary key,
  for_hooks boolean not null,
  died_at timestamptz not null,
  due_at timestamptz not null,
  job bigint not null,
  root bigint not null,
  type integer not null,
  attempt integer not null,
  tries integer not null default 0,
  hooks_done text[] not null default '{}',
  args text not null,
  error text not null,
  traceback text
);
create index dead_job_outbox_due on dead_job_outbox (for_hooks, due_at);

insert into dead_job_outbox (for_hooks, died_at, due_at, job, root, type, attempt, args, error, traceback)
select true, now(), finished_at, id, root, job.type, attempts, args, error,
  (select traceback from failure where failure.job = job.id and failure.error = outcome.error order by failure.id desc limit 1)
from obituary join job on id = obituary.job join outcome on outcome.job = id where state = 'dead' order by id;

drop table obituary;
alter table task rename wants_obituary to has_dead_hooks;
drop function if exists take_obituaries(text[], bigint[]);
drop function if exists fail(bigint[], bigint[], json);

-- ==== Batches ====

drop function if exists complete(bigint[], bigint[], text[], forest);
drop function if exists grow(bigint[], integer[], forest);
