-- How a job ends, and what that does to its tree. The trees must be locked.

-- Starts the time for which finished roots are kept. A dead root has none: it stays for somebody to see.
create or replace function start_retention(roots bigint[], keep double precision, root_type integer, at_least interval)
returns void language plpgsql as $$
begin
  insert into expiry (expires_at, finished_at, jobs) values (
    clock() + greatest(seconds(coalesce(keep, (select task.keep from task where type = root_type), 86400)), at_least),
    clock(), roots);
end $$;

-- A child's result counts as released once its parent has succeeded. Only a large one is worth a write.
create or replace function release_results(parents bigint[]) returns void language plpgsql as $$
begin
  update outcome set result = null
  where job = any(array(select id from job where parent = any(parents))) and octet_length(result) > 64;
end $$;

-- The one place where jobs end. Returns their parents, one entry for each job that has one.
create or replace function record_outcomes(endings ending[], state job_state) returns bigint[] language plpgsql as $$
declare
  jobs bigint[];
  awaited bigint[];
  batch record;
  parents bigint[] := '{}';
begin
  with recorded as (
    insert into outcome select job, clock(), e.state, result, error, cancelled_by
    from unnest(endings) e where e.state = record_outcomes.state returning job)
  select array_agg(job) into jobs from recorded;
  with woken as (delete from watched where job = any(jobs) returning job)
  select array_agg(job) into awaited from woken, announce('ended', job::text);

  for batch in
    select type, keep,
      array_agg(id) filter (where parent is null) as roots,
      array_agg(parent) filter (where parent is not null) as parents,
      array_agg(id) filter (where unique_key is not null) as keyed,
      array_agg(id) filter (where has_children) as with_children
    from job where id = any(jobs) group by type, keep
  loop
    parents := parents || batch.parents;
    if batch.roots is not null and state <> 'dead' then
      -- Whoever waits for a result gets the time to fetch it, however short its `keep`.
      perform start_retention(batch.roots, batch.keep, batch.type, case when batch.roots && awaited then interval '1 minute' end);
    end if;
    if batch.keyed is not null then
      perform free_keys(batch.keyed);
    end if;
    if batch.with_children is not null and state = 'succeeded' then
      perform release_results(batch.with_children);
    end if;
  end loop;
  return parents;
end $$;

-- Takes live jobs out of wherever they stand. It follows the way that a claim moves them, so none slips
-- through: every move in the other direction needs the tree's lock.
create or replace function withdraw(jobs bigint[]) returns void language plpgsql as $$
declare
  unwanted constant int8multirange := (select range_agg(only_job(id)) from unnest(jobs) id);
begin
  delete from waiting where job = any(jobs);
  perform unoffer(jobs, unwanted);
  insert into revoked select id, job from lease, members(lease.jobs * unwanted) where lease.jobs && unwanted
  on conflict do nothing;
  if found then
    perform announce('revoked', '');
  end if;
end $$;

-- Cancels the live descendants of jobs, which are then left with no child to wait for.
create or replace function cancel_below(tops bigint[], reason text) returns void language plpgsql as $$
declare
  endings ending[];
begin
  with recursive below (id, has_children, top) as (
    select top, true, top from unnest(tops) top
    union all
    select child.id, child.has_children, top from below, lateral (
      select id, has_children from job
      where parent = below.id and (select true from outcome where job = id) is null offset 0) child
    where below.has_children and (below.id = top or below.id not in (select unnest(tops)))
  )
  select array_agg((id, 'cancelled', null, format(reason, top), top)::ending) into endings from below where id <> top;
  if endings is not null then
    perform withdraw(array(select job from unnest(endings)));
    perform record_outcomes(endings, 'cancelled');
  end if;
end $$;

-- The error of a parent that dies of its children. The first cause is passed up as it is, however far.
create or replace function child_failure(parent_id bigint, first_child bigint) returns text language plpgsql stable as $$
begin
  return (
    select case when error like 'ChildFailed: %' then error else format(
      'ChildFailed: job %s (%s) is %s: %s', id, (select name from named_index where index = type), state, error) end
    from job, lateral (select * from outcome where job = id offset 0) outcome
    where parent = parent_id and id >= first_child and state <> 'succeeded'
    order by cancelled_by is not null, id limit 1);
end $$;

-- Moves on parents that have no live child left. Most wake. Returns the endings of those that do not.
create or replace function settle(parents bigint[]) returns ending[] language plpgsql as $$
declare
  woken bigint[];
  endings ending[];
begin
  with settled as (delete from waiting where job = any(parents) returning job, failed > 0 as failed),
  judged as (
    select id, case
      when copied.state <> 'succeeded' or (copied.state is not null and not failed)
        then (id, copied.state, copied.result, copied.error, null)::ending
      when failed and on_failure <> 'collect'
        then (id, 'dead', null, child_failure(id, coalesce(returned, 0)), null)::ending
    end as ending
    from settled, lateral (select id, on_failure, returned from job where id = settled.job offset 0) parent
    left join lateral (select * from outcome where returned is not null and job = returned offset 0) copied on true)
  select array_agg(id) filter (where (ending).job is null), array_agg(ending) filter (where (ending).job is not null)
  into woken, endings from judged;
  perform offer(woken);
  return endings;
end $$;

-- Ends jobs that are in no other table any more, and carries that up their trees, level by level.
create or replace function end_jobs(endings ending[]) returns void language plpgsql as $$
declare
  state job_state;
  parents bigint[];
  failing bigint[];
  settled bigint[];
  aborted bigint[];
begin
  while cardinality(endings) > 0 loop
    parents := '{}';
    failing := '{}';
    for state in select distinct e.state from unnest(endings) e loop
      if state = 'succeeded' then
        parents := record_outcomes(endings, state);
      else
        failing := failing || record_outcomes(endings, state);
      end if;
    end loop;
    exit when parents = '{}' and failing = '{}';

    -- Every one of these rows exists. An upsert is the one join that no statistics can turn into a scan.
    with counted as (
      insert into waiting
      select parent, count(*), sum(failed)
      from (select unnest(parents), 0 union all select unnest(failing), 1) child (parent, failed) group by parent
      on conflict (job) do update
      set pending = waiting.pending - excluded.pending, failed = waiting.failed + excluded.failed
      returning *)
    select array_agg(job) filter (where pending = 0),
      array_agg(job) filter (where pending > 0 and failed > 0 and (select on_failure from job where id = counted.job) = 'abort')
    into settled, aborted from counted;
    if aborted is not null then
      perform cancel_below(aborted, 'Cancelled: another child of job %s failed');
    end if;
    exit when settled is null and aborted is null;
    endings := settle(settled || aborted);
  end loop;
end $$;
