-- Bringing dead and cancelled jobs back. The tree must be locked.

-- The ancestors that ended because of a job, and so come back with it. Refuses if one is past changing.
create or replace function failed_ancestors(target bigint) returns bigint[] language plpgsql as $$
declare
  below bigint := target;
  above job_status;
  fallen bigint[] := '{}';
begin
  loop
    select * into above from job_status where id = (select parent from job where id = below and wait is null);
    exit when not found;
    if above.state in ('running', 'succeeded') or below < above.returned
      or (above.state = 'cancelled' and above.cancelled_by is null)
    then
      perform refuse('job %s cannot be retried, because its ancestor, job %s.', target, above.id || case
        when above.state = 'running' then ', is running'
        when above.state = 'cancelled' then ', was cancelled. Retry that one'
        when above.state = 'succeeded' then ', has succeeded'
        else ', has run and returned a tree' end);
    end if;
    exit when above.finished_at is null;
    fallen := array_append(fallen, above.id);
    below := above.id;
  end loop;
  return fallen;
end $$;

-- The failed descendants of jobs, as far as their parents could still use a result. With `swept_only`,
-- just those that were cancelled for an ancestor's sake, by an abort or a deadline.
create or replace function failed_below(tops bigint[], swept_only boolean) returns bigint[] language plpgsql stable as $$
begin
  return array(
    with recursive below as (
      select id, has_children, returned, false as failed from job where id = any(tops)
      union all
      select child.* from below, lateral (
        select id, has_children, returned, finished_at is not null from job_status
        where parent = below.id and id + 0 >= coalesce(below.returned, 0) and state not in ('running', 'succeeded')
          and (cancelled_by is not null or not swept_only) and (wait is null or finished_at is null or may_run_again(id))
        offset 0) child
      where below.has_children and not (below.failed and below.id in (select unnest(tops))))
    select id from below where failed);
end $$;

create or replace function retake_keys(target bigint, revived bigint[]) returns void language plpgsql as $$
declare
  keyed record;
  holder bigint;
begin
  select array_agg(type) as types, array_agg(unique_key) as keys, array_agg(id) as jobs into keyed
  from job where id = any(revived) and unique_key is not null;
  if keyed.jobs is not null then
    perform lock_keys(keyed.types, keyed.keys);
    holder := (
      select min(other) from unnest((reserve_keys(keyed.types, keyed.keys, keyed.jobs, null)).holders, keyed.jobs) k (other, own)
      where other <> own);
    if holder is not null then
      perform refuse(
        'job %s cannot be retried, because job %s now holds a unique key that it needs. Cancel that job or wait for it.',
        target, holder);
    end if;
  end if;
end $$;

-- Makes jobs live again, with fresh attempts, and makes their parents wait for them.
create or replace function reset_for_retry(target bigint, revived bigint[]) returns void language plpgsql as $$
declare
  woken constant bigint[] := live_jobs(array(
    select parent from job where id = any(revived) and wait is null and (select true from waiting where job = parent) is null));
  claimed bigint;
begin
  perform on_retry(target, revived);
  claimed := (dequeue_jobs(woken))[1];
  if claimed is not null then
    perform refuse('job %s cannot be retried, because job %s, which takes its result, is running.', target, claimed);
  end if;
  delete from outcome where job = any(revived);
  delete from progress where job = any(revived);
  perform retake_keys(target, revived);
  perform make_joinable(revived);
  insert into schedule_run select schedule, id from job where id = any(revived) and schedule is not null;
  -- The backoff after its last attempt is void, while a delay that it has never got past still holds.
  update job set attempts = (returned is not null)::integer, crash_count = 0,
    first_due = coalesce(first_due, run_at), run_at = greatest(case when attempts = 0 then run_at end, clock())
  where id = any(revived);
  -- A revived job waits even with no revived child, since a child that stays dead may still be its end.
  insert into waiting
  select waiter, children, case when (select true from waiting where job = waiter) then -children else (
      select count(*) from children(waiter, coalesce(returned, 0)) child
      where (select state <> 'succeeded' from outcome where job = child.id)) end,
    case when deadline > 0 then clock() + seconds(deadline) end
  from (
    select waiter, sum(child) as children from job, lateral (values (parent, 1), (id, 0)) link (waiter, child)
    where id = any(revived) and (child = 0 or wait is null) group by waiter) family,
  lateral (select returned, deadline from job where id = waiter offset 0) settings
  on conflict (job) do update set pending = waiting.pending + excluded.pending, failed = waiting.failed + excluded.failed;
  perform end_jobs(wake_parents(array(select id from unnest(revived) id where (select pending = 0 from waiting where job = id))));
end $$;

create or replace function retry_job(target bigint) returns integer language plpgsql as $$
declare
  status job_status;
  revived bigint[];
begin
  select * into status from job_status where id = target;
  if status.state in ('running', 'succeeded') then
    perform refuse('job %s %s, so there is nothing to retry.', target,
      case status.state when 'running' then 'is running' else 'has succeeded' end);
  end if;
  revived := case when status.finished_at is null then failed_below(array[target], false) else revived_with(array[target]) end;
  if revived = '{}' and status.state = 'scheduled' and status.attempts > 0 then
    -- It is waiting out a backoff, which is cut short.
    revived := dequeue_admitted(array[target]);
    update job set first_due = coalesce(first_due, run_at), run_at = clock() where id = any(revived);
    perform route_jobs(revived, 'group');
    return cardinality(revived);
  end if;
  if revived <> '{}' then
    perform reset_for_retry(target, revived);
  end if;
  return cardinality(revived);
end $$;
