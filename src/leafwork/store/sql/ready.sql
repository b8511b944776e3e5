-- Where a job waits for a worker: in `scheduled` until it is due, and then in `ready`.

create or replace function only_job(id bigint) returns int8range language sql immutable as $$
  select int8range(id, id + 1)
$$;

create or replace function members(jobs int8multirange) returns table (job bigint) language sql immutable as $$
  select generate_series(lower(run), upper(run) - 1) from unnest(jobs) run
$$;

-- The row of `ready` that holds a job, if one does. Rows never overlap, so it is the first to end there.
create or replace function ready_row(job_type integer, job_priority integer, id bigint)
returns table (last bigint) language sql stable as $$
  select last from (
    select first, last from ready where type = job_type and priority = job_priority and last >= id
    and last < id + 64 order by last limit 1) candidate
  where first <= id
$$;

-- Puts live jobs that wait for no child where workers find them. A run is cut at every 64th id, since only
-- one claim at a time can take from it.
create or replace function offer(jobs bigint[]) returns void language plpgsql as $$
begin
  if cardinality(jobs) > 0 then
    with offered as (
      select type, priority, case when run_at > clock() then run_at end as due, range_agg(only_job(id)) as ids
      from job where id = any(jobs) group by 1, 2, 3, id / 64
    ), later as (
      insert into scheduled select type, due, job from offered, members(ids) where due is not null
    )
    insert into ready select type, priority, lower(run), upper(run) - 1 from offered, unnest(ids) run where due is null;
    perform ring();
  end if;
end $$;

-- Makes due jobs ready. Returns the seconds until the next one of these types is due.
create or replace function promote(types integer[]) returns double precision language plpgsql as $$
declare
  next_at timestamptz;
  due bigint[];
begin
  for again in 0 .. 1 loop
    select min((select run_at from scheduled where type = wanted order by run_at limit 1)) into next_at
    from unnest(types) wanted;
    exit when again = 1 or next_at is null or next_at > clock();
    with taken as (
      delete from scheduled where ctid = any(array(
        select head.ctid from unnest(types) wanted, lateral (
          select ctid from scheduled where type = wanted and run_at <= clock()
          order by run_at limit 2000 for update skip locked) head))
      returning job)
    select array_agg(job) into due from taken;
    perform offer(due);
  end loop;
  return date_part('epoch', next_at - clock());
end $$;

-- Takes the oldest jobs of one type and priority that come after a given one.
create or replace function take_ready(wanted_type integer, level integer, after bigint, most integer)
returns bigint[] language plpgsql as $$
declare
  jobs bigint[];
  emptied tid[];
  last_job bigint;
begin
  -- Rows are locked only as the outer limit asks for them.
  select coalesce(array_agg(job), '{}'), array_agg(place) filter (where job = last), max(job)
  into jobs, emptied, last_job
  from (
    select place, last, generate_series(first, last) as job from (
      select ctid as place, first, last from ready where type = wanted_type and priority = level and last > after
      order by last limit most for update skip locked) run
    limit most) taken;
  delete from ready where ctid = any(emptied);
  if cardinality(jobs) = most then
    update ready set first = last_job + 1
    where type = wanted_type and priority = level and last > last_job and last < last_job + 64 and first <= last_job;
  end if;
  return jobs;
end $$;

-- Takes given jobs out of both tables, following the way that they move and waiting for a claim under way.
create or replace function unoffer(jobs bigint[], unwanted int8multirange) returns void language plpgsql as $$
declare
  hit record;
  cut boolean := true;
  run int8multirange;
begin
  delete from scheduled where ctid = any(array(
    select (select ctid from scheduled where (type, run_at, job) = (job.type, job.run_at, job.id))
    from job where id = any(jobs)));
  -- Somebody else may be cutting the same run, and then its pieces show only in the next round.
  while cut loop
    cut := false;
    for hit in
      select distinct type, priority, last from job, ready_row(type, priority, id) where id = any(jobs) order by 1, 2, 3
    loop
      cut := true;
      delete from ready where (type, priority, last) = (hit.type, hit.priority, hit.last)
      returning int8multirange(int8range(first, last, '[]')) into run;
      insert into ready select hit.type, hit.priority, lower(rest), upper(rest) - 1 from unnest(run - unwanted) rest;
    end loop;
  end loop;
end $$;
