-- A job's row is written once and stays until its tree is pruned. Where the job stands is told by the one
-- narrow table that also names it. In the order in which a job may pass them, these are: waiting,
-- group_line, held, scheduled, key_line, ready, lease (it is running) and outcome.
--
-- A table has a second index only where no query could use both, so that the planner has no choice.

create type job_state as enum (
  'waiting', 'scheduled', 'blocked', 'ready', 'running', 'succeeded', 'dead', 'cancelled'
);
create type failure_policy as enum ('collect', 'fail', 'abort');

-- A sequence never steps back, so neither a rollback nor a deleted row frees an index.
create sequence job_type_index as integer start 1000;
create table job_type (
  index integer primary key default nextval('job_type_index'),
  name text not null unique
    constraint job_type_name_is_plain check (length(name) between 1 and 255 and name !~ '[\x01-\x1f\x7f-\x9f]')
);

-- What the task that serves a type declares, for jobs whose sender did not know that task.
create table task (
  type integer primary key,
  queue text not null,
  priority integer,
  max_attempts integer,
  timeout double precision,
  keep double precision,
  concurrency integer,
  rate integer,
  period double precision,
  key_concurrency integer,
  key_rate integer,
  key_period double precision,
  wants_obituary boolean
);

create table paused_type (type integer primary key);

-- Uncached, so that ids grow in the order of insertion, whichever connection inserts.
create sequence job_id;
create table job (
  id bigint primary key,
  root bigint not null,
  parent bigint,
  created_at timestamptz not null,
  run_at timestamptz not null,
  type integer not null,
  priority integer not null,
  attempts integer not null default 0, -- those spent, so without the one that runs or succeeded
  strikes smallint not null default 0, -- towards the verdict that it crashes its process; see workers.sql
  has_children boolean not null,
  paused boolean not null,
  lingering boolean not null default false, -- it was cancelled, and a worker may still be running it
  tenant text collate "C" not null, -- empty for none
  args text not null, -- JSON. As text, its length is known without reading it.
  name text, -- among its siblings
  max_attempts integer,
  timeout double precision,
  keep double precision,
  unique_key text, -- with its tenant
  unique_for double precision,
  group_key text,
  turn bigint, -- its place in its group, where that is not its id
  limit_key text,
  on_failure failure_policy, -- null leaves it to the task that serves the job
  deadline double precision, -- the seconds that its children have
  first_due timestamptz, -- run_at as it was before a retry moved it
  trace text, -- the W3C trace context of whoever inserted it
  returned bigint -- the root of the tree that the handler returned
);
create index job_children on job (parent, id) where parent is not null;

create table waiting (
  job bigint primary key,
  pending integer not null, -- live children
  failed integer not null,
  deadline timestamptz
) with (fillfactor = 50);
create index waiting_deadlines on waiting (deadline) where deadline is not null;

create table group_line (
  key text collate "C",
  turn bigint,
  job bigint not null,
  primary key (key, turn)
);

-- The job that has left its group's line. It stays the head through its retries.
create table group_head (key text collate "C" primary key, job bigint not null);

-- Jobs that are paused or lingering.
create table held (job bigint primary key);

create table scheduled (
  type integer,
  run_at timestamptz,
  job bigint,
  primary key (type, run_at, job)
);

create table key_line (
  type integer,
  key text collate "C",
  rank integer, -- the priority, negated
  job bigint,
  primary key (type, key, rank, job)
);

-- Jobs that have left their limit key's line, and are ready or running.
create table key_pass (
  type integer,
  key text collate "C",
  job bigint,
  started boolean not null default false, -- kept up only under a rate per key
  primary key (type, key, job)
);

-- Starts that count against a rate until a given time. The empty key stands for the whole type.
create table rate_use (
  type integer,
  key text collate "C",
  expires_at timestamptz,
  jobs integer not null,
  primary key (type, key, expires_at)
);

-- Asks the next claim to look at some lines: groups' (type -1) or limit keys'. Senders only ever insert
-- here, so they neither wait for a worker nor hold one up, however long their transactions are.
create table knock (
  type integer,
  due timestamptz,
  id bigint generated always as identity,
  size integer not null,
  keys text[] collate "C" not null,
  primary key (type, due, id)
);

-- One row for a run of consecutive ids, so that a bulk of jobs costs a few rows.
create table ready (
  type integer,
  priority integer,
  first bigint not null,
  last bigint,
  tenant text collate "C",
  primary key (type, priority, tenant, last)
);

create table worker (
  id uuid primary key,
  name text not null,
  types text[] not null,
  schedules text[] not null, -- the digests of those that it declares
  concurrency integer not null,
  lease interval not null,
  started_at timestamptz not null,
  seen_at timestamptz not null,
  missed_at timestamptz,
  starter uuid -- the worker that started this one to run a job alone
) with (fillfactor = 30);

-- One row for each claim. Its random id is the fencing token of the jobs that are still listed in it.
create table lease (
  id bigint primary key,
  worker uuid not null,
  claimed_at timestamptz not null,
  limited_type integer, -- set if these are all jobs of one type with limits, and count against them
  jobs int8multirange not null
) with (fillfactor = 50);
create index lease_limits on lease (limited_type) where limited_type is not null;

-- Jobs that were cancelled while leased. Noting them here spares the canceller a lock on another's lease.
create table revoked (
  lease bigint,
  job bigint,
  revoked_at timestamptz not null,
  primary key (lease, job)
);

create table outcome (
  job bigint primary key,
  finished_at timestamptz not null,
  state job_state not null,
  result text,
  error text,
  cancelled_by bigint -- the ancestor that took this job down with it
);
create index outcome_dead on outcome (job) where state = 'dead';

create table progress (job bigint primary key, done bigint not null, total bigint) with (fillfactor = 50);

-- Dead jobs that an on_dead hook has yet to hear of.
create table obituary (
  type integer,
  job bigint,
  taken_until timestamptz not null default 'epoch',
  primary key (type, job)
);

create table failure (
  job bigint,
  id bigint generated always as identity,
  failed_at timestamptz not null,
  attempt integer not null,
  error text not null,
  traceback text,
  primary key (job, id)
);

create table unique_key (
  type integer,
  key text collate "C",
  job bigint not null,
  until timestamptz, -- set once the job has succeeded
  primary key (type, key)
);
create index unique_key_ends on unique_key (until) where until is not null;

-- Jobs whose end somebody waits for.
create table watched (job bigint primary key);

-- One row for the roots that ended together, which is far cheaper than an index entry for each.
create table expiry (
  expires_at timestamptz,
  id bigint generated always as identity,
  finished_at timestamptz, -- null for the remains of trees whose roots are gone
  jobs bigint[] not null,
  primary key (expires_at, id)
);
alter table expiry alter jobs set storage external;

-- A counter that no transaction can hold back, by which wake-up calls are rationed.
create sequence bell;

-- The default compression takes 25 ms for a megabyte, several times what the rest of an insert does.
do $$
begin
  alter table job alter args set compression lz4;
  alter table outcome alter result set compression lz4;
exception when feature_not_supported then
  alter table job alter args set storage external;
  alter table outcome alter result set storage external;
end $$;

-- These tables are small and turn over all the time, so vacuum goes by the number of dead rows alone.
-- It never truncates them, since that takes a lock that would stop every claim.
do $$
declare
  busy text;
begin
  foreach busy in array array[
    'waiting', 'group_line', 'group_head', 'held', 'scheduled', 'key_line', 'key_pass', 'rate_use', 'knock',
    'ready', 'lease', 'revoked', 'unique_key', 'watched', 'expiry'
  ] loop
    execute format(
      'alter table %I set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
         autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off, vacuum_index_cleanup = on)', busy);
  end loop;
end $$;

-- These are the shapes in which functions take and pass their arguments.

-- A job type with a set of options. The jobs of one insert mostly share a few.
create type kind as (
  type text,
  priority integer,
  max_attempts integer,
  timeout double precision,
  keep double precision,
  delay double precision,
  run_at timestamptz,
  unique_key text,
  unique_for double precision,
  on_duplicate text,
  group_key text,
  tenant text,
  limit_key text,
  on_failure failure_policy,
  deadline double precision,
  deadline_at timestamptz,
  trace text
);

-- Trees, flat and in pre-order. All fields but the first have one element for each node.
create type forest as (
  kinds json,
  kind_of integer[],
  parents integer[], -- the parent's position; 0 for a root; -1 for a child of the owner's job
  owners integer[], -- the nodes of one owner are inserted together or not at all
  args json,
  names json
);

-- Why a node was left out. A fatal one keeps all of its owner's nodes out.
create type refusal as (node integer, fatal boolean, error text, message text, existing bigint);

create type ending as (job bigint, state job_state, result text, error text, cancelled_by bigint);

create table schedule (
  name text primary key,
  digest text not null, -- of the definition in the next five columns
  expression text not null,
  tz text not null,
  overlap text not null,
  catch_up text not null,
  tree forest not null,
  replaced text[] not null default '{}', -- earlier digests, newest first
  paused boolean not null default false,
  next_at timestamptz not null,
  last_at timestamptz,
  last_job bigint
);
