-- Finding jobs. No index serves the filters, since every job would pay for it: a call looks at a window.

-- What errors that differ only in their details have in common: the first line, with # for each number.
create or replace function cause_of(error text) returns text language sql immutable as $$
  select btrim(regexp_replace(
    regexp_replace(left(split_part(error, e'\n', 1), 200), '[0-9a-f]{8}[0-9a-f-]*|[0-9]+', '#', 'g'), '[\x01-\x1f\x7f-\x9f]', ' ', 'g'))
$$;

-- The newest jobs before an id that may be in one of some states. Live and dead ones are reached through
-- their own tables, so that they are found at once under any amount of history.
create or replace function candidates(states job_state[], before bigint, most integer)
returns bigint[] language plpgsql stable as $$
begin
  if states is null or states && '{succeeded,cancelled}' then
    return array(select id from job where id < before order by id desc limit most);
  end if;
  return array(
    select job from (
      (select job from outcome where 'dead' = any(states) and state = 'dead' and job < before order by job desc limit most)
      union all
      (select job from waiting where 'waiting' = any(states) and job < before order by job desc limit most)
      union all
      select job from lease, members(jobs) where 'running' = any(states)
      union all
      select unnest(jobs) from (
        select jobs from ready where 'ready' = any(states) and before > any(jobs) order by last desc limit most + 64) newest
      union all
      select job from scheduled where case when run_at <= clock() then 'ready' else 'scheduled' end::job_state = any(states)
      union all
      select job from key_line where 'ready' = any(states)
      union all
      select job from held where states && '{ready,scheduled,blocked}'
      union all
      select job from group_line where states && '{ready,scheduled,blocked}'
    ) placed where job < before order by job desc limit most);
end $$;

-- The newest `most` jobs before an id that pass a filter, as JSON. `next` says where to go on, or is null
-- at the end.
create or replace function find_jobs(filter json, before bigint, most integer)
returns json language plpgsql stable {{entry}} as $$
declare
  wanted record;
  wanted_type integer;
  window_size integer;
  candidates bigint[];
  jobs json[];
  last_found bigint;
begin
  select * into wanted from json_to_record(filter)
    f (type text, states job_state[], tenant text, error text, cause text, args text, roots boolean);
  wanted_type := coalesce((select index from known_type where name = wanted.type), -1);
  window_size := case when coalesce(wanted.args, wanted.cause) is null then 10000 else 2500 end;
  candidates := candidates(wanted.states, before, window_size);
  select coalesce(array_agg(summary), '{}'), min(id) into jobs, last_found from (
    select id, json_build_object(
      'id', id, 'type', (select name from named_index where index = type), 'state', state,
      'paused', paused and finished_at is null, 'parent_id', parent, 'root_id', root, 'tenant', nullif(tenant, ''),
      'created_at', created_at, 'finished_at', finished_at, 'error', error) as summary
    from job_status
    where id = any(candidates) and (wanted.type is null or type = wanted_type)
      and (wanted.tenant is null or tenant = wanted.tenant) and (wanted.roots is not true or parent is null)
      and (wanted.args is null or strpos(args, wanted.args) > 0)
      and (wanted.states is null or state = any(wanted.states)) and (wanted.error is null or strpos(error, wanted.error) > 0)
      and (wanted.cause is null or cause_of(error) = wanted.cause)
    order by id desc limit most) hit;
  return json_build_object('jobs', jobs, 'next', case
    when cardinality(jobs) = most then last_found
    when cardinality(candidates) = window_size then candidates[window_size] end);
end $$;

-- The newest `most` dead jobs before an id, by type and cause.
create or replace function read_causes(before bigint, most integer) returns json language plpgsql stable {{entry}} as $$
declare
  dead constant bigint[] := candidates('{dead}', before, most);
begin
  return json_build_object('now', clock(), 'next', dead[most], 'causes', array(
    select json_build_object(
      'type', (select name from named_index where index = type), 'cause', cause, 'jobs', jobs, 'newest_job', newest,
      'error', (select error from outcome where job = newest), 'first_at', first_at, 'last_at', last_at)
    from (
      select type, cause_of(error) as cause, count(*) as jobs, max(id) as newest,
        min(finished_at) as first_at, max(finished_at) as last_at
      from job_status where id = any(dead) group by 1, 2) grouped
    order by jobs desc, newest desc));
end $$;
