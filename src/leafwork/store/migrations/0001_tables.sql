-- A job's row is written once and stays until its tree is pruned. Where the job stands is told by the one
-- narrow table that also names it. In the order in which a job may pass them, these are: waiting,
-- group_line, held, scheduled, key_line, ready, lease (it is running) and outcome.
--
-- A table has a second index only where no query could use both, so that the planner has no choice.

-- ==== Jobs ====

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
  wants_obituary boolean,
  backoff double precision -- the first delay; null where a function decides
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
  is_instance boolean not null default false, -- set by its first step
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
  returned bigint, -- the root of the tree that the handler returned
  wait integer -- its parent is an instance, and has this wait for it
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

-- Jobs that became ready together share a row if their ids lie in one block of 64. So a bulk of jobs costs a
-- few rows, and yet many claims can take from it at once.
create table ready (
  type integer,
  priority integer,
  last bigint, -- the highest of them
  tenant text collate "C",
  jobs bigint[] not null, -- ascending, since a claim takes from the front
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
  starter uuid, -- the worker that started this one to run a job alone
  -- Set for a worker that pulls over HTTP: how long it has for each job. Its jobs expire one by one,
  -- whether or not it shows signs of life.
  term interval,
  lenient boolean not null default false, -- a term that runs out costs its job no attempt
  tokenless boolean not null default false -- it is given no tokens, so its jobs are reported by their ids alone
) with (fillfactor = 30);

-- One row for each claim. Its random id is the fencing token of the jobs that are still listed in it.
create table lease (
  id bigint primary key,
  worker uuid not null,
  claimed_at timestamptz not null,
  limited_type integer, -- set if these are all jobs of one type with limits, and count against them
  jobs int8multirange not null,
  review_at timestamptz -- for a worker with a term: when the reaper is next to look for expired jobs here
) with (fillfactor = 50, toast_tuple_target = 8000);
create index lease_limits on lease (limited_type) where limited_type is not null;

-- Terms that a worker has had lengthened.
create table extension (
  lease bigint,
  job bigint,
  until timestamptz not null,
  primary key (lease, job)
);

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

-- ==== The shapes in which functions take and pass jobs ====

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
  args text[], -- JSON
  names json
);

-- Why a node was left out. A fatal one keeps all of its owner's nodes out.
create type refusal as (node integer, fatal boolean, error text, message text, existing bigint);

create type ending as (job bigint, state job_state, result text, error text, cancelled_by bigint);

-- ==== Schedules ====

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

-- ==== The figures of the dashboard and the metrics ====

-- One row for the jobs of a lease that were reported together. `ended_at` is the very time that their
-- outcomes and failures carry, so a job finds its start and its worker here without a write of its own.
create table stint (
  ended_at timestamptz not null,
  claimed_at timestamptz not null,
  worker text,
  jobs int8multirange not null
) with (toast_tuple_target = 8000);
create index stint_ends on stint (ended_at);

create type job_event as enum ('succeeded', 'dead', 'cancelled', 'failed'); -- 'failed' is an attempt

-- What has happened since the last roll-up. Reports only insert here, so they never wait for each other.
create table tally (
  at timestamptz not null,
  sample bigint not null, -- one of the jobs, whose duration stands for them all
  type integer not null,
  event job_event not null,
  jobs integer not null
);

-- Each type's events by period, at several lengths of period.
create table activity (
  span integer, -- seconds
  at timestamptz,
  type integer,
  succeeded bigint not null,
  failed bigint not null,
  dead bigint not null,
  timed bigint not null, -- the successes that `seconds` covers
  seconds double precision not null,
  primary key (span, at, type)
) with (fillfactor = 70);

-- Each type's events since the schema was installed, by duration.
create table event_total (
  type integer,
  event job_event,
  bucket integer, -- a position in duration_bounds(); 0 for jobs that did not run
  jobs bigint not null,
  seconds double precision not null,
  primary key (type, event, bucket)
) with (fillfactor = 50);

-- ==== Deployed models and their instances ====

-- An instance is a job, and a claim of that job is a step. Between steps it stands in `waiting` with nothing
-- pending. Its tasks, timers and called instances are its children, but are not counted there: the end of
-- each is an event that makes the instance ready again. Everything here changes under its tree's lock.
--
-- Keys of deployments, definitions, messages and incidents are drawn from job_id, so no two things share one,
-- and a key tells whether a definition is older than a job.

create table resource (digest text primary key, content text not null); -- base64

create table definition (
  key bigint primary key,
  kind text not null, -- process, decision or form
  id text collate "C" not null,
  version integer not null,
  version_tag text,
  name text not null,
  filename text not null,
  digest text not null, -- of its resource
  fingerprint text not null, -- of all that makes it a new version
  deployment bigint not null,
  deployed_at timestamptz not null,
  job_types text[] not null,
  unique (kind, id, version)
);

create table deployment (key bigint primary key, definitions bigint[] not null);

-- The message and signal start events of each process's latest version.
create table start_event (
  topic text collate "C",
  process text collate "C",
  definition bigint not null,
  element text not null,
  primary key (topic, process)
);

create table instance (
  id bigint primary key,
  definition bigint not null,
  root text -- the process's frame, until it ends
) with (fillfactor = 70);

create table frame (instance bigint, id integer, body integer not null, tokens text not null, primary key (instance, id));

create table variable (
  instance bigint,
  scope integer,
  name text collate "C",
  value text not null, -- JSON, or the key of a shared value
  primary key (instance, scope, name)
);

-- A large value that an instance has handed to those that it calls. It never changes, and stays with their tree.
create table shared_value (key text collate "C" primary key, instance bigint not null, value text not null);
create index shared_value_instances on shared_value (instance);

-- Of a long multi-instance activity, the inputs still to start, and at negative positions the outputs so far.
create table item (
  instance bigint,
  body integer,
  position integer,
  value text not null,
  primary key (instance, body, position)
);

-- What a token waits for: a job, a message or signal, or the end of an incident.
create table wait (
  instance bigint,
  id integer,
  job bigint,
  repeats boolean not null, -- its topic stays open after an event
  takes_variables boolean not null, -- its job gets the variables in `scopes` in place of arguments
  scopes integer[] not null, -- its token, and those around that
  element text not null,
  headers text,
  topic text collate "C",
  primary key (instance, id)
);
create index wait_topics on wait (topic) where topic is not null;

-- What has happened to an instance since its last step. The sequence is uncached, so ids keep that order.
create table event (
  instance bigint,
  id bigint generated always as identity,
  message bigint,
  wait integer,
  kind text not null,
  scopes integer[], -- for an event that no wait is for
  data text, -- for the end of a job, its result is read instead
  primary key (instance, id)
);

-- For each step, the elements that it completed and the flows that it took.
create table trail (
  instance bigint,
  id bigint generated always as identity,
  passed text not null,
  primary key (instance, id)
);

create table message (
  topic text collate "C",
  id bigint,
  expires_at timestamptz not null,
  message_id text,
  variables text not null,
  primary key (topic, id)
);
create index message_ends on message (expires_at);

-- A message goes to each process once, whichever version or instance takes it.
create table message_use (
  message bigint,
  process text collate "C",
  topic text collate "C" not null,
  primary key (message, process)
);

create table incident (
  id bigint primary key default nextval('job_id'),
  instance bigint not null,
  job bigint,
  created_at timestamptz not null,
  resolved_at timestamptz,
  wait integer not null,
  token integer not null,
  retries_set boolean not null default false, -- its job has been given new retries since
  element text not null,
  kind text not null,
  message text not null
);
create index incident_waits on incident (instance, wait);

-- A user task's job stands in `waiting` until somebody completes it.
create table user_task (
  job bigint primary key,
  instance bigint not null,
  form_key bigint,
  due_at timestamptz,
  follow_up_at timestamptz,
  token integer not null,
  priority integer not null,
  open boolean not null default true,
  element text not null,
  name text not null,
  headers text not null,
  assignee text,
  candidate_groups text[] not null,
  candidate_users text[] not null,
  embedded_form text,
  external_form text
);
create index user_task_instances on user_task (instance);
create index user_task_inbox on user_task (open, job) where open;

-- What a step reports. bpmn/state.py says what the fields mean.

create type opening as (
  id integer, scopes integer[], element text, type text, args text, headers text, retries integer,
  due timestamptz, task jsonb, topic text, repeats boolean, incident text, message text
);

create type step as (
  instance bigint,
  definition bigint, -- set by the first step
  last_event bigint,
  late_events bigint[],
  root text,
  result text,
  more boolean,
  opened opening[],
  closed integer[],
  frames frame[],
  variables variable[],
  shared shared_value[],
  ended_scopes integer[],
  items item[],
  ended_bodies integer[],
  thrown text[],
  trail text
);

-- ==== Storage settings ====

-- The default compression takes 25 ms for a megabyte, several times what the rest of an insert does.
do $$
declare
  large text[];
begin
  foreach large slice 1 in array array[['job', 'args'], ['outcome', 'result'], ['lease', 'jobs'], ['stint', 'jobs']] loop
    begin
      execute format('alter table %I alter %I set compression lz4', variadic large);
    exception when feature_not_supported then
      execute format('alter table %I alter %I set storage external', variadic large);
    end;
  end loop;
end $$;

-- These tables are small and turn over all the time, so vacuum goes by the number of dead rows alone.
-- It never truncates them, since that takes a lock that would stop every claim.
do $$
declare
  busy text;
begin
  foreach busy in array array[
    'waiting', 'group_line', 'group_head', 'held', 'scheduled', 'key_line', 'key_pass', 'rate_use', 'knock',
    'ready', 'lease', 'revoked', 'unique_key', 'watched', 'expiry', 'tally', 'wait', 'event', 'frame', 'item',
    'message', 'message_use'
  ] loop
    execute format(
      'alter table %I set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
         autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off, vacuum_index_cleanup = on)', busy);
  end loop;
end $$;
