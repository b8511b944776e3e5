-- Reading where jobs stand.

-- The jobs of a tree whose root has been pruned are gone, even while their rows await their turn.
create or replace view job_status as
  select job.*, outcome.result, outcome.error, outcome.finished_at, coalesce(outcome.state, case
    when (select true from waiting where waiting.job = job.id) then 'waiting'
    when (select true from ready_row(job.type, job.priority, job.id)) then 'ready'
    when (select true from scheduled where (type, run_at, scheduled.job) = (job.type, job.run_at, job.id))
      then case when job.run_at > clock() then 'scheduled' else 'ready' end
    else 'running' end::job_state) as state
  from job left join lateral (select * from outcome where outcome.job = job.id offset 0) outcome on true
  where job.parent is null or (select true from job root where root.id = job.root);

-- Jobs and all their descendants.
create or replace function subtree(tops bigint[]) returns table (id bigint) language sql stable as $$
  with recursive below as (
    select id, has_children from job where id = any(tops)
    union all
    select child.* from below, lateral (select id, has_children from job where parent = below.id offset 0) child
    where below.has_children)
  select id from below
$$;

create or replace function read_outcome(job_id bigint) returns json language plpgsql stable {{entry}} as $$
begin
  return (
    select json_build_object(
      'type', (select name from named_index where index = type), 'state', state, 'error', error, 'result', result::json,
      'released', (select state = 'succeeded' from outcome where job = parent) is true)
    from job_status where id = job_id);
end $$;

create or replace function read_status(job_id bigint) returns json language plpgsql stable {{entry}} as $$
begin
  return (
    select json_build_object(
      'id', id, 'type', (select name from named_index where index = type), 'state', state,
      'attempt', attempts + (state in ('running', 'succeeded') and returned is null)::integer,
      'error', case when finished_at is null
        then (select error from failure where job = job_id order by failure.id desc limit 1) else error end,
      'counts', (
        select json_object_agg(state, jobs) from (
          select state, count(*) as jobs from job_status where id = any(array(select * from subtree(array[job_id])))
          group by state) counted))
    from job_status where id = job_id);
end $$;

create or replace function read_subtree(job_id bigint) returns json language plpgsql stable {{entry}} as $$
begin
  return (
    select json_agg(json_build_array(id, (select name from named_index where index = type), parent) order by id)
    from job_status where id = any(array(select * from subtree(array[job_id]))));
end $$;

-- Asks for a notice when each job ends. Returns those that have ended already, or do not exist.
create or replace function watch(jobs bigint[]) returns json language plpgsql {{entry}} as $$
declare
  live constant bigint[] := array(
    select id from job where id = any(jobs) and (select true from outcome where job = id) is null order by id);
begin
  insert into watched select id from unnest(live) id where (select true from watched where job = id) is null
  on conflict do nothing;
  return to_json(array(select unnest(jobs) except select unnest(live)));
end $$;

-- Whether a job of these types, or one that such a job waits for, runs or could within `horizon` seconds.
create or replace function has_work(names text[], horizon double precision)
returns boolean language plpgsql stable {{entry}} as $$
declare
  types constant integer[] := usable_indexes(names);
  soon constant timestamptz := clock() + seconds(horizon);
begin
  return exists (
    select from unnest(types) wanted
    where (select true from ready where type = wanted limit 1)
      or (select true from scheduled where type = wanted and run_at <= soon limit 1)
  ) or exists (
    select from lease, members(jobs) m (held)
    where (select type = any(types) from job where id = held)
      and (select true from revoked where (lease, job) = (lease.id, held)) is null
  ) or exists (
    with recursive awaited as (
      select job as id, false as active from waiting where (select type = any(types) from job where id = waiting.job)
      union
      select child.* from awaited, lateral (
        select id, state <> 'waiting' from job_status
        where parent = awaited.id and (state in ('waiting', 'ready', 'running') or state = 'scheduled' and run_at <= soon)
        offset 0) child)
    select from awaited where active
  );
end $$;
