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
  next_events(bigint), behind(bigint[], bigint);
