-- Whether a draining worker has a reason to stay.

-- Whether neither a pause nor a used-up rate keeps a type's jobs from starting by a given time.
create or replace function can_start_by(wanted integer, soon timestamptz) returns boolean language plpgsql stable as $$
begin
  return (select true from paused_type where type = wanted) is null
    and (select rate > spent from task, rate_spent(wanted, '', soon) where type = wanted) is not false;
end $$;

-- Whether a job of these types, or one that such a job waits for, runs or could within `horizon` seconds.
create or replace function has_work(names text[], horizon double precision)
returns boolean language plpgsql stable {{entry}} as $$
declare
  types constant integer[] := usable_indexes(names);
  soon constant timestamptz := clock() + seconds(horizon);
begin
  if exists (
    select from unnest(types) wanted where can_start_by(wanted, soon) and (
      (select true from ready where type = wanted limit 1)
      or (select true from scheduled where type = wanted and run_at <= soon limit 1)
      or ((select true from limit_queue where type = wanted limit 1) and (
        select true from admission_request, unnest(keys) k where type = wanted and due <= soon
        and (select true from limit_queue where (type, key) = (wanted, k) limit 1) limit 1)))
  ) or exists (
    select from admission_request where type = -1 and due <= soon
  ) or exists (
    select from lease, members(jobs) leased
    where (select type = any(types) from job where id = leased.job)
  ) then
    return true;
  elsif not exists (select from waiting) and not exists (select from group_queue) then
    return false;
  end if;
  return exists (
    with recursive awaited (id, active) as (
      select job, false from waiting where (select type = any(types) and not paused from job where id = waiting.job)
      union
      select job, false from group_queue where (select type = any(types) and not paused from job where id = group_queue.job)
      union
      select needed.* from awaited, lateral (
        select id, state = 'running' or (
          state in ('ready', 'scheduled') and run_at <= soon and not paused and can_start_by(type, soon)
          -- Any worker takes steps, and must not stay for the job of a wait that nobody serves.
          and (wait is null or
            exists (select from worker where (select name from named_index where index = type) = any(worker.types))) and (
            select key_rate > spent from task, rate_spent(task.type, limit_key, soon) where task.type = job_status.type
          ) is not false)
        from job_status where finished_at is null and id = any(
          array(select id from job where parent = awaited.id)
          || (select (select job from group_head where key = group_key) from job where id = awaited.id))
        offset 0) needed)
    select from awaited where active or (select deadline from waiting where job = awaited.id) <= soon
  );
end $$;
