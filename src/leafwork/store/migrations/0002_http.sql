-- Workers that pull over HTTP, and the figures that the dashboard and the metrics show.

alter table task add backoff double precision; -- the first delay; null where a function decides

-- Set for a worker that pulls over HTTP: how long it has for each job. Its jobs expire one by one, whether
-- or not it shows signs of life.
alter table worker add term interval;
alter table worker add lenient boolean not null default false; -- a term that runs out costs its job no attempt

-- Set for such a worker's lease: when the reaper is next to look for expired jobs in it.
alter table lease add review_at timestamptz;

create table extension (
  lease bigint,
  job bigint,
  until timestamptz not null,
  primary key (lease, job)
);

-- One row for the jobs of a lease that were reported together. `ended_at` is the very time that their
-- outcomes and failures carry, so a job finds its start and its worker here without a write of its own.
create table stint (
  ended_at timestamptz not null,
  claimed_at timestamptz not null,
  worker text,
  jobs int8multirange not null
);
create index stint_ends on stint (ended_at);

create type job_event as enum ('succeeded', 'dead', 'cancelled', 'failed'); -- 'failed' is an attempt

-- What has happened since the last roll-up. Reports only insert here, so they never wait for each other.
create table tally (
  at timestamptz not null,
  sample bigint not null, -- one of the jobs, whose duration stands for them all
  type integer not null,
  event job_event not null,
  jobs integer not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);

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
