-- Workers' signs of life, and what becomes of their leases without them.

-- Registers a worker or renews it, and returns whether it was new. One that had been given up for lost
-- comes back without its leases.
create or replace function heartbeat(
  worker_id uuid, worker_name text, type_names text[], slots integer, lease_seconds double precision
) returns boolean language plpgsql {{entry}} as $$
begin
  update worker set seen_at = clock(), missed_at = null where id = worker_id;
  if found then
    return false;
  end if;
  insert into worker values (worker_id, worker_name, type_names, slots, seconds(lease_seconds), clock(), clock())
  on conflict do nothing;
  return true;
end $$;

create or replace function release_leases(ids bigint[]) returns integer language plpgsql as $$
declare
  leases bigint[];
  jobs bigint[];
begin
  select array_agg(id), array_agg(job) into leases, jobs from lease, members(lease.jobs) where id = any(ids);
  if jobs is not null then
    perform release(leases, jobs);
  end if;
  return coalesce(cardinality(jobs), 0);
end $$;

-- Compares what a worker believes that it holds with what it does. A lease that it never heard of, since
-- the answer to a claim got lost, is released. Returns the leases that are gone and the jobs revoked.
create or replace function reconcile(worker_id uuid, known bigint[]) returns json language plpgsql {{entry}} as $$
declare
  held constant bigint[] := array(select id from lease where worker = worker_id);
begin
  perform release_leases(array(select unnest(held) except select unnest(known)));
  return json_build_object(
    'leases', array(select unnest(known) except select unnest(held)),
    'jobs', array(select json_build_array(lease, job) from revoked where lease = any(held)));
end $$;

create or replace function retire(worker_id uuid) returns void language plpgsql {{entry}} as $$
begin
  perform release_leases(array(select id from lease where worker = worker_id));
  delete from worker where id = worker_id;
end $$;

-- Frees the jobs of lost workers, and returns how many. A silent worker is first only marked as missed, and
-- has a third of its lease from then on. So after an outage, when all are overdue, each gets time to return.
create or replace function reap() returns integer language plpgsql {{entry}} set lock_timeout = '1s' as $$
begin
  update worker set missed_at = clock() where id = any(array(
    select id from worker where missed_at is null and seen_at + lease / 2 < clock() for update skip locked));
  delete from worker where id = any(array(
    select id from worker where missed_at + lease / 3 < clock() for update skip locked));
  return release_leases(array(
    select id from lease where (select true from worker where id = lease.worker) is null limit 100));
end $$;
