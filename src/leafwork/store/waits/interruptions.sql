-- Keeping the job of a wait from running once it is sure to be cancelled.
--
-- A timeout or a message cancels a job only in the owner's next step, which may come much later. So the job's wait lists
-- its *interrupters*, the waits whose events would end it. From the moment that one of those has occurred, a claim puts
-- the job into `held`, and its completion is refused. It stays live until that step cancels it.

-- Whether what a wait is for has occurred, though its owner may not have acted on it yet. One without a job has occurred
-- when it has stopped listening. One with a job is a timer, which occurs when that is due, unless it is paused or has
-- failed.
-- Locks: none.
create or replace function has_occurred(open wait) returns table (occurred boolean) language sql stable as $$
  select case when open.job is null then open.topic is null else coalesce(
    (select state = 'succeeded' from outcome where job = open.job),
    (select not paused and coalesce(first_due, run_at) <= clock() from job where id = open.job)) end
$$;

-- Those of these jobs for which an interrupter has occurred. A job in a tree that a wait's job has returned has that
-- job's interrupters.
-- Locks: none.
create or replace function interrupted_jobs(jobs bigint[]) returns bigint[] language plpgsql stable as $$
begin
  return array(
    with recursive above (siblings, parent, wait_id) as (
      select array_agg(id), parent, wait from job where id = any(jobs) and parent + 0 is not null group by parent, wait
      union all
      select siblings, up.* from above, lateral (select parent, wait from job where id = above.parent offset 0) up
      where wait_id is null and up.parent is not null)
    select unnest(siblings) from above, lateral (
      select interrupters from wait where (owner, id) = (above.parent, wait_id) offset 0) served
    where interrupters is not null and (
      select true from generate_subscripts(served.interrupters, 1) n, lateral (
        select wait from wait where (owner, id) = (served.interrupters[n][1], served.interrupters[n][2]) offset 0
      ) listed (open), has_occurred(open) where occurred limit 1));
end $$;

-- Takes the interrupted jobs out of `accepted`, which has positions in `jobs`, and puts them back in their queues.
-- Locks: the caller holds the jobs' trees. Then as fence_reports, since they may still be on their leases.
create or replace function refuse_interrupted(leases bigint[], jobs bigint[], inout accepted integer[]) language plpgsql as $$
declare
  late constant bigint[] := interrupted_jobs(array(select jobs[n] from unnest(accepted) n));
begin
  if late <> '{}' then
    perform fence_reports(array_agg(leases[n]), array_agg(jobs[n])) from unnest(accepted) n where jobs[n] = any(late);
    perform requeue(late);
    accepted := array(select n from unnest(accepted) n where jobs[n] not in (select unnest(late)));
  end if;
end $$;
