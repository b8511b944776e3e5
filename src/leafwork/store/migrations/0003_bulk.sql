-- ==== Finding jobs, and acting on them ====

drop function if exists delete_tree;

create type job_filter as (
  type text, states job_state[], tenant text, error text, cause text, args text, roots boolean, "unique" text
);

-- ==== HTTP requests that carry an Idempotency-Key ====

create table idempotent_request (
  key text collate "C" primary key,
  fingerprint text not null, -- of the method, the address and the body
  received_at timestamptz not null,
  response json -- null while it is being carried out
);
create index idempotent_request_ages on idempotent_request (received_at);
