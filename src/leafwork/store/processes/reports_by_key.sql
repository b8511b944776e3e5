-- Reports that name only their job, as Camunda's workers send them. Each finds the job's lease, and then takes
-- the way of any other report. `pullable` names the reserved types that outside workers may serve.

-- The lease of a job that was pulled. A Python worker's has no review_at, and is not for others to report under.
create or replace function pulled_lease(job_id bigint) returns bigint language plpgsql as $$
begin
  return (select id from lease where jobs @> job_id and review_at is not null limit 1);
end $$;

-- A worker that was given a token sends it, so a report without one is from somebody who held the job before.
create or replace function needs_token(lease_id bigint) returns boolean language plpgsql as $$
begin
  return coalesce((select not tokenless from worker where id = (select worker from lease where id = lease_id)), false);
end $$;

-- The lease to report each job under: the one given, or else the one that holds it, unless that needs its token.
-- A model's task may be reported by anybody while nobody holds it, as after its time ran out, and gets a lease
-- for that one report. The trees must be locked.
create or replace function leases_for(jobs bigint[], given bigint[], pullable text[]) returns bigint[]
language plpgsql as $$
declare
  leases bigint[] := '{}';
  holding bigint;
begin
  for n in 1 .. cardinality(jobs) loop
    holding := coalesce(given[n], pulled_lease(jobs[n]));
    if holding is null and exists (
      select from waits_of(array[jobs[n]]), lateral (select type from job where id = jobs[n] offset 0) served
      where takes_variables and type not in (select index from {{reserved}} where name <> all(pullable))
    ) then
      -- A claim may have taken it since the first look.
      holding := case when dequeue_admitted(array[jobs[n]]) = '{}' then pulled_lease(jobs[n])
        else new_lease(gen_random_uuid(), array[jobs[n]], null) end;
    end if;
    leases := array_append(leases, case when given[n] is null and needs_token(holding) then 0 else coalesce(holding, 0) end);
  end loop;
  return leases;
end $$;

-- Returns the positions of the jobs that were refused.
create or replace function complete_by_key(jobs bigint[], given bigint[], results text, pullable text[])
returns json language plpgsql {{entry}} set lock_timeout = '1s' as $$
begin
  perform lock_trees(jobs);
  return complete(leases_for(jobs, given, pullable), jobs, string_to_array(results, chr(30)), null) -> 2;
end $$;

-- The job has `retries` attempts left after this one, the next after `delay`. Returns whether that was accepted.
-- `names` and `texts` are variables for its element, as set_task_variables takes them.
create or replace function fail_by_key(
  job_id bigint, given bigint, error text, retries integer, delay double precision, pullable text[], names text[], texts text
) returns json language plpgsql {{entry}} set lock_timeout = '1s' as $$
begin
  perform lock_trees(array[job_id]);
  if fence_reports(leases_for(array[job_id], array[given], pullable), array[job_id]) = '{}' then
    return 'false';
  end if;
  perform set_task_variables(job_id, names, texts) where names <> '{}';
  update job set max_attempts = attempts + 1 + retries where id = job_id and retries > 0;
  perform record_failures(
    array[job_id], json_build_array(json_build_object('error', error, 'delay', case when retries > 0 then delay end)));
  return 'true';
end $$;

create or replace function read_job_lease(job_id bigint) returns json language plpgsql {{entry}} as $$
begin
  return (
    select json_build_object('state', state, 'lease', held, 'needs_token', needs_token(held), 'element_key', (
      select element_key(owner, scopes[1]) from waits_of(array[job_id]) where takes_variables))
    from job_status, pulled_lease(job_id) held where id = job_id);
end $$;
