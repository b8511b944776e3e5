-- Cron schedules. Workers work out the times, and a schedule's row lets only one of them act on each.

create or replace view schedule_status as
  select name, digest, expression, tz, overlap, catch_up, paused, next_at, last_at, last_job,
    exists (select from worker where digest = any(schedules) and missed_at is null) as active
  from schedule;

create or replace function read_schedules() returns json language sql stable {{entry}} as $$
  select json_build_object('now', clock(), 'schedules', array(select s from schedule_status s order by name))
$$;

-- Stores a definition. While two releases disagree, the one that was first seen later holds for as long as
-- one of its workers lives. So neither a restart of an old worker nor a rollback needs a decision.
create or replace function declare_schedule(tree forest, definition json) returns void language plpgsql {{entry}} as $$
declare
  wanted constant schedule := json_populate_record(null::schedule, definition);
begin
  perform intern(type_names(tree.kinds));
  insert into schedule as stored (name, digest, expression, tz, overlap, catch_up, tree, next_at)
  values (wanted.name, wanted.digest, wanted.expression, wanted.tz, wanted.overlap, wanted.catch_up, tree, wanted.next_at)
  on conflict (name) do update set
    (digest, expression, tz, overlap, catch_up, tree)
      = (excluded.digest, excluded.expression, excluded.tz, excluded.overlap, excluded.catch_up, excluded.tree),
    replaced = (stored.digest || array_remove(stored.replaced, excluded.digest))[:50],
    -- A run that is overdue is still owed, unless the times themselves have changed.
    next_at = case when (stored.expression, stored.tz) = (excluded.expression, excluded.tz)
      then stored.next_at else excluded.next_at end
  where stored.digest <> excluded.digest
    and (excluded.digest <> all(stored.replaced) or not (select active from schedule_status s where s.name = wanted.name));
end $$;

-- Inserts one run of a locked schedule. Returns its root, or why there is none.
create or replace function start_run(plan schedule, due timestamptz, out job bigint, out refusal text)
language plpgsql as $$
declare
  planted record;
begin
  perform intern(type_names((plan.tree).kinds));
  planted := plant(plan.tree, null, null, false, due);
  job := planted.ids[1];
  if job is null then
    select coalesce(message, 'its unique key is held by job ' || existing) into refusal
    from unnest(planted.refusals) order by fatal desc limit 1;
  else
    update schedule set last_at = due, last_job = job where name = plan.name;
  end if;
end $$;

-- Starts the runs that are due, if the schedule still stands where the caller saw it. Returns a note on each
-- run that was left out.
create or replace function advance_schedule(wanted text, seen_digest text, seen timestamptz, runs timestamptz[], next timestamptz)
returns json language plpgsql {{entry}} set lock_timeout = '1s' as $$
declare
  plan schedule;
  due timestamptz;
  notes text[] := '{}';
begin
  update schedule set next_at = next where name = wanted and (digest, next_at) = (seen_digest, seen) returning * into plan;
  if not found or plan.paused then
    return '[]';
  end if;
  foreach due in array runs loop
    if plan.overlap = 'skip' and live_jobs(array[plan.last_job]) <> '{}' then
      notes := array_append(notes, format('its last run, job %s, is still live', plan.last_job));
      continue;
    elsif plan.overlap = 'cancel' then
      perform act('cancel', array[plan.last_job]);
    end if;
    notes := notes || array_remove(array[(start_run(plan, due)).refusal], null);
  end loop;
  return to_json(notes);
end $$;

-- What an operator does to a schedule. Returns null if there is none of that name.
create or replace function act_on_schedule(action text, wanted text) returns json language plpgsql {{entry}} as $$
declare
  plan schedule;
begin
  select * into plan from schedule where name = wanted for update;
  if not found then
    return null;
  elsif action = 'fire' then
    return to_json(start_run(plan, clock()));
  elsif action = 'delete' then
    delete from schedule where name = wanted;
  else
    update schedule set paused = (action = 'pause') where name = wanted;
  end if;
  return '{}';
end $$;
