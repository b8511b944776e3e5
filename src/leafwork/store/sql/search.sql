-- Finding jobs.

-- The newest `most` jobs before an id that pass a filter, as JSON. One call looks at a bounded number of
-- jobs, and `next` says where to go on, or is null at the end.
create or replace function find_jobs(filter json, before bigint, most integer)
returns json language plpgsql stable {{entry}} as $$
declare
  window_size constant integer := 20000;
  wanted record;
  wanted_type integer;
  candidates bigint[];
  jobs json[];
  last_found bigint;
begin
  select * into wanted from json_to_record(filter) f (type text, states job_state[], tenant text, error text, roots boolean);
  wanted_type := coalesce((select index from known_type where name = wanted.type), -1);
  if wanted.states = '{dead}' then
    candidates := array(select job from outcome where state = 'dead' and job < before order by job desc limit window_size);
  else
    candidates := array(select id from job where id < before order by id desc limit window_size);
  end if;
  select coalesce(array_agg(summary), '{}'), min(id) into jobs, last_found from (
    select id, json_build_object(
      'id', id, 'type', (select name from named_index where index = type), 'state', state,
      'paused', paused and finished_at is null, 'parent_id', parent, 'root_id', root, 'tenant', nullif(tenant, ''),
      'created_at', created_at, 'finished_at', finished_at, 'error', error) as summary
    from job_status
    where id = any(candidates) and (wanted.type is null or type = wanted_type)
      and (wanted.tenant is null or tenant = wanted.tenant) and (wanted.roots is not true or parent is null)
      and (wanted.states is null or state = any(wanted.states)) and (wanted.error is null or strpos(error, wanted.error) > 0)
    order by id desc limit most) hit;
  return json_build_object('jobs', jobs, 'next', case
    when cardinality(jobs) = most then last_found
    when cardinality(candidates) = window_size then candidates[window_size] end);
end $$;
