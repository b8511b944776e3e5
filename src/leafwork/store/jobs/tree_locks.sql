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

-- The key of the advisory lock by which a transaction shows that it is a worker's report, and so will end soon.
-- Locks: none.
create or replace function report_lock(holder xid) returns bigint language sql immutable as $$
  select hashtextextended({{schema_name}} || '.report', holder::text::bigint)
$$;

-- Waits up to a second for the trees with these roots, but only `patience` seconds for any one transaction that is not
-- a report. It also stays within the statement's timeout. The caller finds out whether it has them.
-- Locks: takes the trees by id, all of them or none.
create or replace function wait_for_trees(roots bigint[], patience double precision) returns void
language plpgsql set lock_timeout = 0 as $$
declare
  longest constant double precision := least(1, nullif(date_part('epoch', current_setting('statement_timeout')::interval), 0) / 2);
  holders text[];
begin
  patience := least(patience, longest);
  perform set_config('lock_timeout', ceil(patience * 1000)::text, true);
  for round in 1 .. floor(longest / patience) loop
    holders := array(select xmax::text from job where id = any(roots) order by id);
    begin
      perform lock_trees(roots);
      return;
    exception when lock_not_available or deadlock_detected then
      exit when holders = array(select xmax::text from job where id = any(roots) order by id)
        and (select bool_and(pg_try_advisory_xact_lock_shared(report_lock(holder::xid))) from unnest(holders) holder);
    end;
  end loop;
end $$;

-- Locks the trees for a report that follows in the same statement, and returns null. `jobs` has a job of each tree, and
-- it is quickest if that is the root. If another transaction holds some of the trees, the report must not follow, and
-- this returns "locked" and a JSON array of those jobs. `patience` is 0, or as in wait_for_trees.
-- Locks: takes the trees that are free. With `patience`, as wait_for_trees.
create or replace function lock_reported_trees(jobs bigint[], patience double precision) returns text
language plpgsql {{entry}} as $$
declare
  taken bigint;
  locked bigint[];
begin
  -- Waiting for one tree while holding another would break the lock order.
  if patience = 0 or cardinality(jobs) = 1 then
    perform from job where id = any(jobs) and root = id for no key update skip locked;
    get diagnostics taken = row_count;
  end if;
  if taken is distinct from cardinality(jobs) then
    if patience > 0 then
      perform wait_for_trees(array(select root from job where id = any(jobs) group by root), patience);
    end if;
    locked := jobs_of_locked_trees(jobs);
    if locked <> '{}' then
      return 'locked' || to_json(locked);
    end if;
  end if;
  perform set_config('leafwork.trees_locked_at', statement_timestamp()::text, true),
    (select pg_try_advisory_xact_lock(report_lock(xmax)) from job where id = jobs[1]);
  return null;
end $$;

-- As lock_trees, unless lock_reported_trees has done that in this statement.
-- Locks: as lock_trees.
create or replace function ensure_trees_locked(jobs bigint[]) returns void language plpgsql as $$
begin
  if current_setting('leafwork.trees_locked_at', true) is distinct from statement_timestamp()::text then
    perform lock_trees(jobs);
  end if;
end $$;
