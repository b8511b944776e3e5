-- How an instance hears of things. Its tree must be locked.

-- An instance that is ready or in a step is left alone: the end of its step looks for new events.
create or replace function wake(instances bigint[]) returns void language plpgsql as $$
declare
  woken bigint[];
begin
  with gone as (delete from waiting where job = any(instances) returning job) select array_agg(job) into woken from gone;
  perform route_jobs(woken, 'group');
end $$;

-- The waits that these jobs serve, as far as they are still open.
create or replace function waits_of(jobs bigint[]) returns setof wait language sql stable as $$
  select served.* from job, lateral (select * from wait where (instance, id) = (job.parent, job.wait) offset 0) served
  where job.id = any(jobs)
$$;

-- What follows when jobs end that are instances, or that an instance waits for.
create or replace function after_model_jobs(jobs bigint[], final job_state) returns void language plpgsql as $$
declare
  instances bigint[];
  keyed bigint[];
begin
  if final = 'succeeded' then
    with told as (
      insert into event (instance, wait, kind, as_of)
      select instance, id, 'done', ended.as_of from waits_of(jobs) served, ended_as_of(served) ended
      order by job returning instance)
    select array_agg(instance) into instances from told;
    perform wake(instances);
  else
    -- A job that went down with an ancestor has no instance left to tell.
    insert into incident (instance, job, created_at, wait, token, element, kind, message)
    select instance, job, clock(), id, scopes[1], element, case type
      when 'leafwork:process' then 'CALLED_ELEMENT_ERROR'
      when 'leafwork:decision' then 'DECISION_EVALUATION_ERROR'
      else 'JOB_NO_RETRIES' end, coalesce(error, '')
    from waits_of(jobs) served,
    lateral (select error from outcome where job = served.job and cancelled_by is null offset 0) ended,
    lateral (select (select name from named_index where index = type) from job where id = served.job offset 0) named (type);
  end if;
  update user_task set open = false where job = any(jobs);
  select array_agg(id) filter (where is_instance), array_agg(id) filter (where unique_key ^@ chr(30))
  into instances, keyed from job where id = any(jobs);
  if instances is not null and final <> 'succeeded' then
    perform clean_up_instances(instances);
  end if;
  if keyed is not null then
    perform start_buffered(split_part(unique_key, chr(30), 2), split_part(unique_key, chr(30), 3),
      coalesce((select as_of from instance where id = job.id and final = 'succeeded'), statement_timestamp()))
    from job where id = any(keyed);
  end if;
end $$;

-- Leaves of instances that were cut short what is left of one that has completed.
create or replace function clean_up_instances(instances bigint[]) returns void language plpgsql as $$
begin
  perform cancel_below(instances, 'Cancelled: instance %s has ended');
  update instance set root = null where id = any(instances);
  update incident set resolved_at = clock() where instance = any(instances) and resolved_at is null;
  -- A caller ends a called instance as of its own cause, so a message that came after that was not for it.
  perform release_messages(array(
    select event from event where instance = any(instances) and message is not null and as_of > (
      select (select as_of from instance where id = called.parent) from job called
      where called.id = event.instance and called.wait is not null and not exists (select from waits_of(array[called.id])))));
  delete from wait where instance = any(instances);
  delete from event where instance = any(instances);
  delete from frame where instance = any(instances);
  delete from item where instance = any(instances);
  delete from variable where instance = any(instances) and scope > 0;
end $$;

create or replace function delete_instances(instances bigint[]) returns void language plpgsql as $$
begin
  delete from instance where id = any(instances);
  delete from variable where instance = any(instances);
  delete from shared_value where instance = any(instances);
  delete from event where instance = any(instances);
  delete from trail where instance = any(instances);
  delete from incident where instance = any(instances);
  delete from user_task where instance = any(instances);
end $$;

-- Whether a failed job of an instance can simply run again. A user task cannot, nor a called instance, which
-- is bound to the version and the variables of its call.
create or replace function may_run_again(job_id bigint) returns boolean language plpgsql stable as $$
begin
  return exists (select from waits_of(array[job_id])) and (select type from job where id = job_id) not in (
    select index from {{reserved}} where name in ('leafwork:process', 'io.camunda.zeebe:userTask'));
end $$;

-- Retrying a job of an instance is one way to resolve its incident.
create or replace function resolve_by_retry(target bigint, revived bigint[]) returns void language plpgsql as $$
declare
  served constant bigint[] := array(select id from job where id = any(revived) and wait is not null);
  stale constant bigint := (select min(id) from unnest(served) id where not may_run_again(id));
begin
  if (select is_instance from job where id = target) and target = any(revived) then
    perform refuse('job %s is an instance that has ended, and cannot go on. %s', target, 'Start a new one.'::text);
  elsif stale is not null then
    perform refuse('job %s cannot be retried, because its instance has no use for job %s. Resolve its incident, if it has one.',
      target, stale);
  end if;
  update incident set resolved_at = clock() where ctid = any(array(
    select (select ctid from incident where (instance, wait) = (w.instance, w.id) and resolved_at is null)
    from waits_of(served) w));
  update wait set as_of = statement_timestamp() where ctid = any(array(
    select (select ctid from wait where (instance, id) = (w.instance, w.id)) from waits_of(served) w where as_of is not null));
end $$;

-- Whether the job was retried. It is not if, for one, another job has taken a unique key of its tree.
create or replace function try_retry(job_id bigint) returns boolean language plpgsql as $$
begin
  perform retry_job(job_id);
  return true;
exception when sqlstate 'LW003' then
  return false;
end $$;

-- The actions below answer with null, or with why they changed nothing: 'missing', or a state.

create or replace function resolve_incident(incident_id bigint) returns json language plpgsql {{entry}} as $$
declare
  target incident;
  same_job boolean;
begin
  perform require_fresh_snapshots();
  perform lock_trees(array(select instance from incident where id = incident_id));
  select * into target from incident where id = incident_id;
  if not found or target.resolved_at is not null then
    return to_json(case when found then 'resolved' else 'missing' end);
  end if;
  same_job := target.job is not null and may_run_again(target.job);
  -- Variables that have just been set are not stored until the next step, so the job must wait for that too.
  if same_job and not exists (select from event where instance = target.instance and wait is null) then
    if try_retry(target.job) then
      return null;
    end if;
  end if;
  update incident set resolved_at = clock() where id = incident_id;
  insert into event (instance, wait, kind)
  values (target.instance, target.wait, case when same_job then 'retry' else 'resolved' end);
  perform wake(array[target.instance]);
  return null;
end $$;

-- Says how many more attempts a job of an instance has. A dead one has them once its incident is resolved.
create or replace function set_retries(job_id bigint, retries integer) returns json language plpgsql {{entry}} as $$
declare
  served wait;
begin
  perform require_fresh_snapshots();
  perform lock_trees(array[job_id]);
  select * into served from waits_of(array[job_id]);
  if not found then
    return '"missing"';
  end if;
  update incident set retries_set = true where (instance, wait) = (served.instance, served.id) and resolved_at is null;
  update job set max_attempts = retries + case when found then 0 else attempts end where id = job_id;
  return null;
end $$;

create or replace function set_variables(instance_id bigint, chain integer[], variables text, only_local boolean)
returns json language plpgsql {{entry}} as $$
begin
  perform require_fresh_snapshots();
  perform lock_trees(array[instance_id]);
  if (select root from instance where id = instance_id) is null then
    return '"missing"';
  end if;
  insert into event (instance, kind, scopes, data)
  values (instance_id, case when only_local then 'set local' else 'set' end, chain, variables);
  perform wake(array[instance_id]);
  return null;
end $$;

-- Sets variables of the element that a job serves. Its next attempt may be claimed before the instance's next
-- step, so they are stored at once too. `texts` has their values, as `records` in operation.py writes them.
create or replace function set_task_variables(job_id bigint, names text[], texts text)
returns void language plpgsql {{entry}} as $$
declare
  given constant text[] := string_to_array(texts, chr(30));
  served wait;
begin
  perform lock_trees(array[job_id]);
  select * into served from waits_of(array[job_id]);
  if found then
    insert into variable select served.instance, served.scopes[1], * from unnest(names, given)
    on conflict (instance, scope, name) do update set value = excluded.value;
    perform set_variables(served.instance, served.scopes, (
      select concat('{', string_agg(concat(to_json(name), ':', value), ','), '}') from unnest(names, given) v (name, value)
    ), true);
  end if;
end $$;

create or replace function lock_user_task(job_id bigint) returns json language plpgsql as $$
begin
  perform require_fresh_snapshots();
  perform lock_trees(array[job_id]);
  if (select true from user_task where job = job_id) is null then
    return '"missing"';
  end if;
  return (select to_json(state) from user_task_record where id = job_id and state <> 'open');
end $$;

create or replace function assign_user_task(job_id bigint, who text, override boolean)
returns json language plpgsql {{entry}} as $$
declare
  refusal constant json := lock_user_task(job_id);
begin
  if refusal is not null then
    return refusal;
  end if;
  update user_task set assignee = who where job = job_id and (override or assignee is null);
  return case when not found then '"assigned"' end;
end $$;

create or replace function complete_user_task(job_id bigint, variables text) returns json language plpgsql {{entry}} as $$
declare
  refusal constant json := lock_user_task(job_id);
begin
  if refusal is null then
    delete from waiting where job = job_id;
    perform end_jobs(array[(job_id, 'succeeded', variables, null, null)::ending]);
  end if;
  return refusal;
end $$;

-- Those of these jobs that no instance has started.
create or replace function outside_models(jobs bigint[]) returns json language sql stable {{entry}} as $$
  select to_json(array(select id from job where id = any(jobs) and wait is null))
$$;
