-- Where jobs stand among instances, and which instances have a step to come.

-- For each job, be it an instance or the task of one, the fields of Lineage (lineage.py).
create or replace function read_lineages(jobs bigint[]) returns json language plpgsql stable {{entry}} as $$
begin
  return to_json(array(
    select json_build_array(job.id, priority,
      coalesce(max_attempts, (select max_attempts from task where type = job.type), 10) - attempts,
      top.id, defined.key, defined.id, version, defined.name)
    from job left join lateral (
      select key, id, version, name from definition where key = (
        select definition from instance where id = case when job.is_instance or job.wait is null then job.id else job.parent end)
      offset 0) defined on true,
    lateral (
      with recursive up as (
        select job.id, job.parent, job.wait
        union all
        select caller.* from up, lateral (select id, parent, wait from job where id = up.parent offset 0) caller
        where up.wait is not null)
      select id from up where wait is null) top
    where job.id = any(jobs)));
end $$;

-- The instances that are due for their first step, or have yet to see an event up to `last_event`, by default
-- the latest. It looks among those given, or else at the first thousands of all. Also returns `last_event`.
create or replace function behind(among bigint[], last_event bigint) returns json language plpgsql stable {{entry}} as $$
declare
  process constant integer := (select index from {{reserved}} where name = 'leafwork:process');
begin
  among := coalesce(among,
    array(select unnest(jobs) from ready where type = process limit 1000)
    || array(select job from lease, members(jobs) where review_at is null limit 1000));
  last_event := coalesce(last_event, (select max(id + 0) from event where instance = any(among)), 0);
  return json_build_array(array(
    select id from job where id = any(among) and type = process and not paused and case
      when is_instance then (select min(event.id) <= last_event from event where instance = job.id)
      else (select state in ('ready', 'running') from job_status where job_status.id = job.id) end), last_event);
end $$;
