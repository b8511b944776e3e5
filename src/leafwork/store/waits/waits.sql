-- Resumable jobs: jobs that are claimed many times, once for each step, and wait for events in between.
--
-- A step opens *waits*. A wait may start a job, which is a child of the wait's owner and has the wait's id in
-- `job.wait`. Such children are not counted in `waiting`. The success of each adds an *event* for the owner instead,
-- and makes it ready for its next step. Everything in this folder changes under the lock on the owner's tree.
--
-- What a step does is up to an *engine*, which has a folder beside this one. It supplies these:
--
-- 1. A function that loads a batch of steps: the engine's own state, and `next_events`.
-- 2. A function that commits them. It calls these in order, and stores the engine's own state anywhere after the first:
--      accept_steps   the fence, which also marks the jobs as resumable (steps.sql)
--      take_events    deletes the events that the steps have acted on (events.sql)
--      open_waits     for a child job, a timer, which is a child that is due later, or something from outside
--      end_steps      each job succeeds, waits, or is ready for another step (steps.sql)
--      close_waits    cancels what is no longer waited for
-- 3. A function for each thing from outside, such as a message. It locks the tree, and calls `add_event`.
-- 4. Its part of the hooks below, which are all that the job core knows of engines. A hook is one function, which stands
--    in processes/ while that is the only engine. With a second, it chooses by the type of the job or of its owner.
--
--   on_awaited_jobs_failed     jobs that a wait had started are dead or cancelled, which adds no event by itself
--   on_jobs_ended              such jobs have ended in any way, or resumable ones, or ones with an engine's unique key
--   on_jobs_failed             any jobs are dead or cancelled, and the time to prune them is about to be set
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

-- Inserts waits, and the jobs that they start, whose ids the caller has drawn from `job_id`. A job's attempts are its own,
-- or else its task's, or else `default_attempts`.
-- Locks: the caller holds the owners' trees, and has given the jobs' types to accept_steps.
create or replace function open_waits(waits wait[], jobs awaited_job[], default_attempts integer)
returns void language plpgsql as $$
declare
  names constant text[] := array(select distinct type from unnest(jobs));
  types constant integer[] := usable_indexes(names);
  declared constant task[] := array(select (select task from task where type = wanted) from unnest(types) wanted);
begin
  if array_position(types, null) is not null then
    raise exception 'job type % has a contested index. Run `leafwork types --repair`.', names[array_position(types, null)];
  end if;
  insert into wait select * from unnest(waits);
  insert into job (id, root, parent, created_at, run_at, type, priority, has_children, paused, tenant, args, name, max_attempts, trace, wait)
  select id, root, owner, now, coalesce(due, now), types[n], coalesce((declared[n]).priority, priority), false, paused,
    tenant, args, name, coalesce(max_attempts, (declared[n]).max_attempts, default_attempts), trace, wait
  from clock() now, (select *, array_position(names, type) as n from unnest(jobs) offset 0) started,
  lateral (select root, priority, paused, tenant, trace from job where id = owner offset 0) inherited;
  insert into waiting select id, 0, 0 from unnest(jobs) where manual;
  perform route_jobs(array(select id from unnest(jobs) where not manual));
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
