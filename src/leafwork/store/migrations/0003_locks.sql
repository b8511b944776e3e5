-- Jobs that are to leave their rows of `ready` when this transaction commits. No other transaction ever sees a row.
create table withdrawal (
  job bigint primary key,
  type integer not null,
  priority integer not null,
  tenant text collate "C" not null,
  limit_key text collate "C"
);

-- Ready jobs that a claim found an open transaction to be withdrawing.
create table set_aside (job bigint primary key);

-- Job types that get their rows in `job_type` when this transaction commits. No other transaction ever sees a row.
create table pending_type (
  name text,
  index integer not null,
  owner xid8 default pg_current_xact_id(), -- in the key, so that two transactions can list the same name
  primary key (name, owner)
);
