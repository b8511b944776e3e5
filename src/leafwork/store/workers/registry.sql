-- Workers' signs of life, and what becomes of their leases without them.
--
-- A lost worker costs its jobs no attempt, so a job that crashes its process is found by crash_count instead:
--   0  nothing against it.
--   1  a worker that held it was lost. It runs as usual, but gets a strike just before it starts.
--   2  so a process was lost while it ran. Now it runs in a process of its own, with a strike each time.
--   5  so it has crashed three times on its own, and is dead.
-- Any report from its handler clears the count.

-- Registers a worker or renews it, and returns whether it was new. One that had been given up for lost
-- comes back without its leases.
create or replace function heartbeat(
  worker_id uuid, worker_name text, type_names text[], digests text[], slots integer, lease_seconds double precision
) returns boolean language plpgsql {{entry}} as $$
begin
  update worker set seen_at = clock(), missed_at = null where id = worker_id;
  if found then
    return false;
  end if;
  insert into worker (id, name, types, schedules, concurrency, lease, started_at, seen_at)
  values (worker_id, worker_name, type_names, digests, slots, seconds(lease_seconds), clock(), clock())
  on conflict do nothing;
  return true;
end $$;

-- A supervisor's word that a worker lives. Returns whether that worker has ignored a cancel for too long.
create or replace function proxy_heartbeat(worker_id uuid, patience double precision) returns boolean language plpgsql {{entry}} as $$
begin
  update worker set seen_at = clock(), missed_at = null where id = worker_id and seen_at + lease / 4 < clock();
  return exists (
    select from revoked where revoked_at + seconds(patience) < clock()
    and (select worker from lease where id = revoked.lease) = worker_id);
end $$;

-- Takes all jobs off these leases and offers them again. `crash` says how their worker was lost, if it was.
create or replace function release_leases(ids bigint[], crash text) returns integer language plpgsql as $$
declare
  leases bigint[];
  leased bigint[];
  guilty bigint[];
begin
  select array_agg(id), array_agg(job) into leases, leased from lease, members(jobs) where id = any(ids);
  if leased is null then
    return 0;
  end if;
  leased := array(select leased[n] from unnest(fence_reports(leases, leased)) n);
  if crash is null then
    update job set crash_count = 1 where id = any(leased) and crash_count > 1;
  else
    update job set crash_count = 1 where id = any(leased) and crash_count = 0;
    guilty := array(select id from job where id = any(leased) and crash_count >= 5);
    perform record_failures(guilty, to_json(array_fill(
      json_build_object('error', 'Crashed: it brought down a process of its own three times, the last by ' || crash),
      array[cardinality(guilty)])));
  end if;
  perform requeue(array(select unnest(leased) except select unnest(guilty)));
  return cardinality(leased);
end $$;

create or replace function record_suspect_start(lease_id bigint, job_id bigint) returns void
language plpgsql {{entry}} set lock_timeout = '1s' as $$
begin
  perform lock_trees(array[job_id]);
  update job set crash_count = 2 where id = job_id and crash_count = 1 and (select job_id <@ jobs from lease where id = lease_id);
end $$;

-- Moves a job to a lease of the worker that is to run it alone, and answers as a claim does.
create or replace function transfer_job(worker_id uuid, lease_id bigint, job_id bigint, names text[])
returns text language plpgsql {{entry}} as $$
declare
  old lease;
begin
  perform lock_trees(array[job_id]);
  select * into old from lease where id = lease_id and job_id <@ jobs for no key update;
  if not found or (select cancel_pending from job where id = job_id) then
    return '{}';
  end if;
  update lease set jobs = jobs - id_set(array[job_id]) where id = lease_id;
  delete from lease where id = lease_id and jobs = '{}';
  update job set crash_count = crash_count + 1 where id = job_id;
  update worker set starter = old.worker where id = worker_id;
  return concat(
    '{"shares":[[', array_position(usable_indexes(names), (select type from job where id = job_id)) - 1, ',',
    new_lease(worker_id, array[job_id], old.limited_type), ',false,[', claimed_jobs_json(array[job_id], '{}', '{}'), ']]]}');
end $$;

-- Compares what a worker believes that it holds with what it does. A lease that it never heard of, since
-- the answer to a claim got lost, is released. Returns the leases that are gone and the jobs revoked.
create or replace function reconcile(worker_id uuid, known bigint[]) returns json
language plpgsql {{entry}} set lock_timeout = '1s' as $$
declare
  leases constant bigint[] := array(select id from lease where worker = worker_id);
begin
  perform release_leases(array(select unnest(leases) except select unnest(known)), null);
  return json_build_object(
    'leases', array(select unnest(known) except select unnest(leases)),
    'jobs', array(select json_build_array(lease, job) from revoked where lease = any(leases)));
end $$;

-- The processes that a worker started have gone down with it, through no fault of their jobs'.
create or replace function deregister_worker(worker_id uuid, crash text) returns integer language plpgsql {{entry}} as $$
declare
  started constant uuid[] := array(select id from worker where starter = worker_id);
  freed integer;
begin
  perform lock_trees(array(select job from lease, members(jobs) where worker = any(started || worker_id)));
  freed := release_leases(array(select id from lease where worker = worker_id), crash);
  perform release_leases(array(select id from lease where worker = any(started)), null);
  delete from worker where id = any(started || worker_id);
  return freed;
end $$;

-- Gives up on workers that have been silent. One is first only marked as missed, and has a third of its
-- lease from then on. So after an outage, when all are overdue, each gets time to return.
-- One that pulls over HTTP stays for as long as it holds a lease, since its jobs have deadlines of their own.
-- Returns the leases that no worker holds, and those in which such a deadline may have passed.
create or replace function find_lost_leases() returns json language plpgsql {{entry}} as $$
begin
  update worker set missed_at = clock() where id = any(array(
    select id from worker where missed_at is null and seen_at + lease / 2 < clock() for update skip locked));
  delete from worker where id = any(array(
    select id from worker where missed_at + lease / 3 < clock() and (term is null or id not in (select held.worker from lease held))
    for update skip locked));
  return to_json(array(
    select id from lease where review_at <= clock() or (select true from worker where id = lease.worker) is null));
end $$;

-- One lease at a time, so that a locked tree holds up no other lease. Returns how many jobs it freed.
create or replace function reap_lease(lease_id bigint) returns integer language plpgsql {{entry}} set lock_timeout = '200ms' as $$
begin
  if (select review_at is not null from lease where id = lease_id) then
    return expire_lease(lease_id);
  end if;
  return release_leases(
    array(select id from lease where id = lease_id and (select true from worker where id = lease.worker) is null),
    'the loss of its worker');
exception when lock_not_available then
  return 0;
end $$;
