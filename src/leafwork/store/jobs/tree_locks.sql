-- Locking trees without waiting. Any caller's open transaction may hold a tree for as long as it likes, so whatever
-- serves many trees takes those that are free, and comes back for the others.

-- Locks those of these jobs' trees that are free, and returns the jobs whose trees this transaction now holds. A job
-- whose tree has been deleted is among them, since there is nothing to wait for.
-- Locks: takes the trees that are free, and never waits.
create or replace function try_lock_trees(jobs bigint[]) returns bigint[] language plpgsql as $$
declare
  locked constant bigint[] := jobs_of_locked_trees(jobs);
begin
  return case when locked = '{}' then jobs else array(select id from unnest(jobs) id where id not in (select unnest(locked))) end;
end $$;

-- Locks those of these jobs' trees that are free, and returns the jobs whose trees another transaction holds.
-- Locks: takes the trees that are free, and never waits.
create or replace function jobs_of_locked_trees(jobs bigint[]) returns bigint[] language plpgsql as $$
declare
  roots constant bigint[] := array(select root from job where id = any(jobs) group by root);
  taken constant bigint[] := array(select id from job where id = any(roots) for no key update skip locked);
begin
  if cardinality(taken) = cardinality(roots) then
    return '{}';
  end if;
  return array(
    select id from job where id = any(jobs) and root not in (select unnest(taken))
      and (select true from job top where top.id = job.root));
end $$;

-- `jobs_of_locked_trees`, for Python.
-- Locks: takes the trees that are free, and never waits.
create or replace function locked_jobs(jobs bigint[]) returns json language plpgsql {{entry}} as $$
begin
  return to_json(jobs_of_locked_trees(jobs));
end $$;
