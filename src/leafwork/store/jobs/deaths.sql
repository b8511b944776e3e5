-- Telling workers of dead jobs. Each death is logged once, and passed to the on_dead hooks until they have all
-- returned.
--
-- A death gets up to two rows in `dead_job_outbox`, one for the log and one `for_hooks`. A row has all that is to be
-- told, since its job may be retried or deleted first. Workers call `take_deaths` and then `settle_deaths`.

-- Adds jobs that have just died to the outbox. The row for hooks is left out only if the job's task is known to have
-- none: a type with no Python task, such as a built-in one, may concern any app's hooks.
-- Locks: the caller holds their trees.
create or replace function record_deaths(jobs bigint[]) returns void language plpgsql as $$
begin
  insert into dead_job_outbox (for_hooks, died_at, due_at, job, root, type, attempt, args, error, traceback)
  select for_hooks, (select clock()), (select clock()), id, root, type, attempts, case when for_hooks then args else '{}' end,
    death.error, (
      select traceback from (select * from failure where failure.job = job.id order by failure.id desc limit 1) last
      where last.error = death.error)
  from job, lateral (select error from outcome where outcome.job = job.id offset 0) death, unnest('{f,t}'::boolean[]) for_hooks
  where id = any(jobs) and (not for_hooks or (select has_dead_hooks from task where type = job.type) is not false);
end $$;

-- Returns those of these jobs that have died in this statement, and removes their rows for the log, since the caller
-- will log them.
-- Locks: none, since it deletes only rows that this statement has inserted.
create or replace function take_over_logging(jobs bigint[], out dead bigint[]) language plpgsql as $$
begin
  with taken as (delete from dead_job_outbox where (for_hooks, due_at) = (false, clock()) and job = any(jobs) returning job)
  select array(select job from taken) into dead;
end $$;

-- Hands out deaths, for hooks or for the log: those of the named types, and of types that no Python task serves. They
-- come again in a minute unless `settle_deaths` is called. After a minute, any worker may log one.
-- Locks: takes the rows that it hands out, and skips those that are locked.
create or replace function take_deaths(names text[], hooks boolean, most integer)
returns json language plpgsql {{entry}} as $$
declare
  types integer[];
  deaths json;
begin
  if (select true from dead_job_outbox where for_hooks = hooks and due_at <= clock() order by due_at desc limit 1) is null then
    return '[]';
  end if;
  types := usable_indexes(names);
  with taken as (
    update dead_job_outbox set due_at = clock() + interval '1 minute' where id = any(array(
      select id from dead_job_outbox death where for_hooks = hooks and due_at <= clock() and (
        type = any(types) or (select true from task where type = death.type) is null
        or (not hooks and died_at < clock() - interval '1 minute'))
      order by due_at limit most for update skip locked))
    returning *)
  select coalesce(json_agg(json_build_object(
    'id', id, 'job', job, 'type', coalesce((select name from named_index where index = type), ''), 'root_id', root,
    'args', args::json, 'attempt', attempt, 'error', error, 'traceback', traceback, 'hooks_done', hooks_done) order by id), '[]')
  into deaths from taken;
  return deaths;
end $$;

-- Deletes the deaths that have been `handled`. `unfinished` lists the others, each with the hooks that have returned.
-- Their other hooks are called again at once, and then after a pause that doubles from a second to an hour.
-- Locks: takes those rows of the outbox.
create or replace function settle_deaths(handled bigint[], unfinished json) returns void language plpgsql {{entry}} as $$
declare
  death record;
begin
  delete from dead_job_outbox where id = any(handled);
  for death in select * from json_to_recordset(unfinished) d (id bigint, hooks_done text[]) loop
    update dead_job_outbox set hooks_done = death.hooks_done, tries = tries + 1,
      due_at = clock() + seconds(case when tries = 0 then 0 else least(2 ^ least(tries - 1, 12), 3600) end)
    where id = death.id;
  end loop;
end $$;

-- Deletes up to `most` deaths that nobody has taken in 30 days, as happens where no app has a hook. Returns how many.
-- Locks: takes the oldest rows of the outbox, and skips those that are locked.
create or replace function prune_deaths(most integer, out pruned integer) language plpgsql as $$
begin
  pruned := 0;
  if (select died_at from dead_job_outbox order by id limit 1) < clock() - interval '30 days' then
    delete from dead_job_outbox where died_at < clock() - interval '30 days' and id = any(array(
      select id from dead_job_outbox order by id limit most for update skip locked));
    get diagnostics pruned = row_count;
  end if;
end $$;
