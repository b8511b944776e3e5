-- The cancelled jobs whose handlers may still be running, each with its unique key and with the schedule that started
-- its tree. No job with that key starts beside it, and no run of that schedule unless its runs may overlap. A job is
-- listed until its worker has reported it or has lost the lease, even if the job has been deleted.
-- Locks: none.
create or replace function still_running() returns table (job bigint, type integer, unique_key text, schedule text)
language sql stable as $$
  select job, type, unique_key, schedule from revoked
$$;
