-- Deployed models and their instances.
--
-- An instance is a job, and a claim of that job is a step. Between steps it stands in `waiting` with nothing
-- pending. Its tasks, timers and called instances are its children, but are not counted there: the end of
-- each is an event that makes the instance ready again. Everything here changes under its tree's lock.
--
-- Keys of deployments, definitions, messages and incidents are drawn from job_id, so no two things share one,
-- and a key tells whether a definition is older than a job.

alter table job
  add is_instance boolean not null default false, -- set by its first step
  add wait integer; -- its parent is an instance, and has this wait for it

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
  value text not null,
  primary key (instance, scope, name)
);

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
create table message_use (message bigint, process text collate "C", primary key (message, process));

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

do $$
declare
  busy text;
begin
  foreach busy in array array['wait', 'event', 'frame', 'item', 'message', 'message_use'] loop
    execute format(
      'alter table %I set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
         autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off, vacuum_index_cleanup = on)', busy);
  end loop;
end $$;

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
  ended_scopes integer[],
  items item[],
  ended_bodies integer[],
  thrown text[],
  trail text
);
