-- What workers report. Each function takes parallel arrays: the lease that a job was claimed under, the
-- job, and what became of it. A pair of lease and job may occur only once in a call.

-- The fence. Takes the reported jobs off their leases, and returns the positions of those that the
-- reporter still held. A report that is late, repeated or about a cancelled job is not among them.
create or replace function accept(leases bigint[], jobs bigint[]) returns integer[] language plpgsql as $$
declare
  report record;
  held int8multirange;
  valid int8multirange;
  accepted integer[] := '{}';
begin
  perform lock_trees(jobs);
  for report in
    select lease, range_agg(only_job(job)) as jobs, array_agg(n::integer) as places
    from unnest(leases, jobs) with ordinality reported (lease, job, n) group by lease order by lease
  loop
    select lease.jobs into held from lease where id = report.lease for no key update;
    continue when not found;
    with settled as (delete from revoked where lease = report.lease and job <@ report.jobs returning job)
    select held - coalesce(range_agg(only_job(job)), '{}') into valid from settled;
    if not report.jobs <@ valid then
      report.places := array(select n from unnest(report.places) n where jobs[n] <@ valid);
    end if;
    accepted := accepted || report.places;
    if held <@ report.jobs then
      delete from lease where id = report.lease;
    else
      update lease set jobs = held - report.jobs where id = report.lease;
    end if;
  end loop;
  return accepted;
end $$;

-- Inserts the trees that handlers made. The forest's owners are positions in `jobs`. A job that returned
-- a tree starts to wait for it, and one whose tree is refused dies. Returns the positions that are left.
create or replace function grow(jobs bigint[], accepted integer[], forest forest)
returns integer[] language plpgsql as $$
declare
  owners constant integer[] := forest.owners;
  planted record;
  place integer;
  tree bigint;
  done integer[] := '{}';
  refused integer[];
  errors json;
begin
  planted := plant(forest, jobs, accepted, true);
  for place, tree in
    select owner, id from unnest(owners, forest.parents, planted.ids) node (owner, parent, id)
    where parent < 0 and id is not null
  loop
    update job set returned = tree, has_children = true, on_failure = 'fail', attempts = attempts + 1
    where id = jobs[place];
    insert into waiting values (jobs[place], 1, 0);
    done := array_append(done, place);
  end loop;
  select array_agg(owners[node]), json_agg(json_build_object('error', error || ': ' || message))
  into refused, errors
  from unnest(planted.refusals) where fatal and owners[node] = any(accepted);
  if refused is not null then
    perform spend_attempts(array(select jobs[n] from unnest(refused) n), errors);
  end if;
  return array(select unnest(accepted) except select unnest(done || refused));
end $$;

-- Returns how many of the reports were accepted.
create or replace function complete(leases bigint[], jobs bigint[], results json, forest forest)
returns json language plpgsql {{entry}} as $$
declare
  texts constant text[] := array(select value::text from json_array_elements(results));
  accepted integer[];
  succeeded integer[];
begin
  if forest.kinds is not null then
    perform intern(type_names(forest));
  end if;
  accepted := accept(leases, jobs);
  succeeded := case when forest.kinds is null then accepted else grow(jobs, accepted, forest) end;
  perform end_jobs(array(select (jobs[n], 'succeeded', texts[n], null, null)::ending from unnest(succeeded) n));
  return to_json(cardinality(accepted));
end $$;

-- Records a failed attempt of each job. It runs again after its failure's delay, or dies if it has no delay
-- or no attempt left. Returns those that died.
create or replace function spend_attempts(jobs bigint[], failures json) returns bigint[] language plpgsql as $$
declare
  failed record;
  spent record;
  retried bigint[] := '{}';
  deaths ending[] := '{}';
begin
  for failed in
    select * from rows from (
      unnest(jobs), json_to_recordset(failures) as (error text, traceback text, delay double precision)
    ) failed (job, error, traceback, delay)
  loop
    update job set attempts = attempts + 1, run_at = coalesce(clock() + seconds(failed.delay), run_at)
    where id = failed.job
    returning attempts, coalesce(max_attempts, (select max_attempts from task where type = job.type), 10) as allowed
    into spent;
    insert into failure (job, failed_at, attempt, error, traceback)
    values (failed.job, clock(), spent.attempts, failed.error, failed.traceback);
    delete from failure
    where job = failed.job and id <= (select id from failure where job = failed.job order by id desc offset 25 limit 1);
    if failed.delay is not null and spent.attempts < spent.allowed then
      retried := array_append(retried, failed.job);
    else
      deaths := array_append(deaths, (failed.job, 'dead', null, failed.error, null)::ending);
    end if;
  end loop;
  perform offer(retried);
  perform end_jobs(deaths);
  return array(select job from unnest(deaths));
end $$;

create or replace function fail(leases bigint[], jobs bigint[], failures json)
returns json language plpgsql {{entry}} as $$
declare
  details constant json[] := array(select json_array_elements(failures));
  accepted constant integer[] := accept(leases, jobs);
begin
  return to_json(spend_attempts(
    array(select jobs[n] from unnest(accepted) n), to_json(array(select details[n] from unnest(accepted) n))));
end $$;

-- Gives jobs back at no cost to them.
create or replace function release(leases bigint[], jobs bigint[]) returns void language plpgsql {{entry}} as $$
declare
  accepted constant integer[] := accept(leases, jobs);
begin
  perform offer(array(select jobs[n] from unnest(accepted) n));
end $$;
