-- Deleting finished trees.

-- Deletes finished jobs, and leaves their children for the pruner. A tree is gone for every reader once its
-- root is, so one of any size is deleted in bounded steps.
create or replace function delete_jobs(jobs bigint[]) returns void language plpgsql as $$
declare
  parents bigint[];
  owners bigint[];
begin
  with erased as (delete from job where id = any(jobs) returning id, has_children, resumable)
  select array_agg(id), array_agg(id) filter (where resumable) into parents, owners from erased where has_children;
  if owners is not null then
    perform delete_resumable_jobs(owners);
  end if;
  delete from outcome where job = any(jobs);
  delete from failure where job = any(jobs);
  delete from watched where job = any(jobs);
  delete from progress where job = any(jobs);
  insert into expiry (expires_at, jobs)
  select '-infinity', array_agg(id)
  from (select id, row_number() over () / 2000 as chunk from job where parent = any(parents)) child group by chunk;
end $$;

-- Deletes about `most` jobs whose time is up, and returns whether more may be left.
create or replace function prune(most integer) returns boolean language plpgsql {{entry}} set lock_timeout = '1s' as $$
declare
  batch record;
  roots bigint[] := '{}';
  finished timestamptz[] := '{}';
begin
  with lapsed as (
    delete from unique_key where ctid = any(array(
      select ctid from unique_key where until <= clock() order by until limit most / 2 for update skip locked))
    returning job)
  select most - 2 * count(*) into most from lapsed;
  most := most - prune_engine_records(most / 2) * 2;
  most := most - prune_deaths(greatest(most, 0));
  while most > 0 loop
    delete from expiry where ctid = any(array(
      select ctid from expiry where expires_at <= clock() order by expires_at limit 1 for update skip locked))
    returning finished_at, jobs into batch;
    exit when not found;
    -- A round costs as much as twenty jobs, which bounds the time spent on a long chain too.
    most := most - cardinality(batch.jobs) - 20;
    if batch.finished_at is null then
      perform delete_jobs(batch.jobs);
    else
      roots := roots || batch.jobs;
      finished := finished || array_fill(batch.finished_at, array[cardinality(batch.jobs)]);
    end if;
  end loop;
  if roots <> '{}' then
    perform lock_trees(roots);
    -- A root that has been retried since is live, or has another time.
    perform delete_jobs(array(
      select root from unnest(roots, finished) expired (root, at) where (select finished_at from outcome where job = root) = at));
  end if;
  return most <= 0 or roots <> '{}';
end $$;
