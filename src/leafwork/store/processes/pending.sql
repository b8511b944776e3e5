-- The steps that are still to come, and the time as of which each acts.
--
-- A start or a completion is acknowledged before the step that acts on it. So that a message sent in between
-- is not lost, a step acts as of the time of its cause: a wait that it opens gets the messages and signals
-- that it would have got if it had been open since then. The time is handed on through what takes no time
-- in a model: calls, decisions and thrown signals.
--
-- These times are the server's own, and not those of clock(), which a test moves on some connections only.

-- Whether a wait that is open from a given time on is in time for a message.
create or replace function in_time_for(sent message, as_of timestamptz) returns boolean language sql stable as $$
  select sent.sent_at > as_of or sent.expires_at > as_of + (clock() - statement_timestamp())
$$;

-- The time as of which a job of the engine's acts, until it takes an event. Nothing records when a job's turn
-- in a group came, so such an instance starts with its first step.
create or replace function acts_as_of(pending job) returns timestamptz language plpgsql stable as $$
begin
  return least(statement_timestamp(), case
    when pending.resumable then (select as_of from instance where id = pending.id)
    when pending.wait is not null then (select as_of from wait where (owner, id) = (pending.parent, pending.wait))
    when pending.group_key is null then greatest(coalesce(pending.first_due, pending.run_at),
      -- Only what the engine starts for a message is dated back, to when that message could first be taken.
      case when (pending.unique_key ^@ chr(30)) is not true
        and pending.type <> (select index from {{reserved}} where name = 'leafwork:message') then pending.created_at end,
      case when pending.has_children then (
        select max((select finished_at from outcome where job = child.id)) from children(pending.id, 0) child) end)
  end);
end $$;

-- When the job of a wait ended, for its instance. What a job of the engine's has caused comes just after it.
create or replace function ended_as_of(served wait) returns table (as_of timestamptz) language sql stable as $$
  select case when served.as_of is null then statement_timestamp()
    else coalesce((select as_of from instance where id = served.job), served.as_of) + interval '1 microsecond' end
$$;

-- The jobs that may yet open a wait as of a past time, with that time. A backlog that is too long to read
-- is one row, with no job and the earliest time.
create or replace function pending_steps() returns table (job bigint, as_of timestamptz) language plpgsql stable as $$
declare
  most constant integer := 10000;
  types constant integer[] := array(
    select index from {{reserved}}
    where name in ('leafwork:process', 'leafwork:decision', 'leafwork:signal', 'leafwork:message'));
  queued constant bigint[] := array(
    select unnest(jobs) from ready where type = any(types)
    union all select scheduled.job from scheduled where type = any(types) and run_at <= clock() limit most);
begin
  if most in (cardinality(queued), (select count(*) from (select from event limit most) listed)) then
    return query select null::bigint, '-infinity'::timestamptz;
    return;
  end if;
  return query
    select owner, min(event.as_of) from event group by owner
    union all
    select id, acts_as_of(pending) from job pending
    where id = any(queued || array(select leased.job from lease, members(jobs) leased where review_at is null))
      and type = any(types) and (
        not resumable or (select strpos(root, '"agenda":') > 0 from instance where instance.id = pending.id));
end $$;

-- The version that an instance is on or will start with. It is null where that would be costly to find out.
create or replace function definition_of(host job) returns bigint language plpgsql stable as $$
declare
  start json;
begin
  if host.resumable or octet_length(host.args) > 32768 then
    return (select definition from instance where id = host.id);
  end if;
  -- PostgreSQL reads no field of a document that has this character anywhere.
  start := replace(host.args, '\u0000', '\u0001');
  return coalesce(start ->> 'definition', find_definition('process', start ->> 'process', null, null, null, host.id) ->> 'key');
end $$;

-- The definitions of the instances that have yet to catch up with a time, and of their callers. Null stands
-- for any definition.
create or replace function definitions_behind(moment timestamptz) returns bigint[] language plpgsql stable as $$
begin
  return array(
    with recursive behind (id) as (
      select job from pending_steps() where as_of <= moment and (select paused from job where id = job) is not true
      union
      select (select parent from job where id = behind.id) from behind
      where (select wait is not null from job where id = behind.id))
    select distinct definition_of(host) from behind
    left join lateral (select job from job where id = behind.id offset 0) found (host) on true
    where (host).wait is null or (host).type = (select index from {{reserved}} where name = 'leafwork:process'));
end $$;

-- Whether an instance is due for its first step, or has yet to see an event up to `last_event`, by default its
-- latest. Also returns `last_event`.
create or replace function is_behind(instance_id bigint, last_event bigint) returns json language plpgsql stable {{entry}} as $$
begin
  last_event := coalesce(last_event, (select max(id + 0) from event where owner = instance_id), 0);
  return json_build_array((
    select case when resumable then (select min(event.id) <= last_event from event where owner = job.id)
      else (select state in ('ready', 'running') from job_status where job_status.id = job.id) end
    from job where id = instance_id and not paused
      and type = (select index from {{reserved}} where name = 'leafwork:process')) is true, last_event);
end $$;
