-- Resumable jobs: jobs that are claimed many times, once for each step, and wait for events in between.
--
-- A step opens *waits*. A wait may start a job, which is a child of the wait's owner and has the wait's id in
-- `job.wait`. Such children are not counted in `waiting`. The success of each adds an *event* for the owner
-- instead, and makes it ready for its next step. What a failure does is up to the hook `on_awaited_jobs_failed`.
-- A step is reported behind the same fence as any completion (fence_reports),
-- and ends with `end_jobs` or `end_steps`. Everything here changes under the lock on the owner's tree.
--
-- What a step does, and what else it stores, is up to an *engine*. The job core knows no engine: it calls the
-- functions in this file, and these hooks, which the engine's folder defines.
--
--   on_awaited_jobs_failed     jobs that a wait had started are dead or cancelled
--   on_jobs_failed             any jobs are dead or cancelled, and the time to prune them is about to be set
--   on_jobs_ended              such jobs have ended in any way, or resumable ones, or ones with an engine's unique key
--   on_resumable_jobs_deleted  their trees are being pruned or deleted
--   on_retry, may_run_again    such jobs are to be retried, which the engine may refuse
--   ended_as_of                the time that the event for a job's end carries
--   is_failure_recorded        whether the engine has noted the failure of a wait's job, for `doctor`
--   claimed_step_json, awaited_job_args     what a worker is given for such a job
--   awaited_job_values, has_key_prefix, without_key_prefix   what readers are shown of it
--   prune_engine_records       deletes a batch of whatever else the engine no longer needs

-- The waits that started these jobs, as far as they are still open.
-- Locks: none.
create or replace function waits_of(jobs bigint[]) returns setof wait language sql stable as $$
  select served.* from job, lateral (select * from wait where (owner, id) = (job.parent, job.wait) offset 0) served
  where job.id = any(jobs) and job.wait is not null
$$;

-- Makes resumable jobs ready after an event has been added for them. One that is ready or in a step is left alone,
-- since `end_steps` looks for new events.
-- Locks: the caller holds their trees.
create or replace function wake_jobs(owners bigint[]) returns void language plpgsql as $$
declare
  woken bigint[];
begin
  with gone as (delete from waiting where job = any(owners) returning job) select array_agg(job) into woken from gone;
  perform route_jobs(woken, after => 'group_queue');
end $$;

-- Ends a step of each of these jobs. A job is ready for another if it has an event, or if `more` says that it has
-- work left. Otherwise it waits.
-- Locks: the caller holds their trees, and has taken the jobs off their leases.
create or replace function end_steps(owners bigint[], more boolean[]) returns void language plpgsql as $$
declare
  busy bigint[];
  idle bigint[];
begin
  select array_agg(id) filter (where goes_on), array_agg(id) filter (where not goes_on) into busy, idle from (
    select id, has_more is true or (select true from event where owner = stepped.id limit 1) is true as goes_on
    from unnest(owners, more) stepped (id, has_more) offset 0) judged;
  insert into waiting select unnest(idle), 0, 0;
  perform route_jobs(busy, after => 'group_queue');
end $$;

-- Deletes waits, given as pairs of an owner and an id, and cancels their jobs that are still live.
-- Locks: the caller holds the owners' trees. Then as end_jobs.
create or replace function close_waits(owners bigint[], ids integer[]) returns void language plpgsql as $$
declare
  jobs bigint[];
begin
  with closed as (
    delete from wait where ctid = any(array(
      select (select ctid from wait where (owner, id) = (wanted.owner, wanted.id)) from unnest(owners, ids) wanted (owner, id)))
    returning job)
  select array_agg(job) into jobs from closed
  where job is not null and (select true from outcome where job = closed.job) is null;
  if jobs is not null then
    perform cancel_jobs(jobs);
  end if;
end $$;

-- Tells owners that the jobs of their waits have ended, and drops the waits and events of resumable jobs that were
-- cancelled or have died. `jobs` has both sorts, and all have just ended in the state `final`.
-- Locks: the caller holds their trees.
create or replace function after_resumable_jobs(jobs bigint[], final job_state) returns void language plpgsql as $$
declare
  owners bigint[];
  interrupted bigint[];
begin
  if final = 'succeeded' then
    with added as (
      insert into event (owner, wait, kind, as_of)
      select owner, id, 'done', ended.as_of from waits_of(jobs) served, ended_as_of(served) ended
      order by job returning owner)
    select array_agg(owner) into owners from added;
    perform wake_jobs(owners);
  else
    perform on_awaited_jobs_failed(jobs);
    interrupted := array(select id from job where id = any(jobs) and resumable);
  end if;
  perform on_jobs_ended(jobs, final, interrupted);
  if interrupted <> '{}' then
    delete from wait where owner = any(interrupted);
    delete from event where owner = any(interrupted);
  end if;
end $$;

-- Deletes what is left of resumable jobs whose rows have been deleted.
-- Locks: none, since nothing else can reach these rows any more.
create or replace function delete_resumable_jobs(owners bigint[]) returns void language plpgsql as $$
begin
  delete from event where owner = any(owners);
  perform on_resumable_jobs_deleted(owners);
end $$;
