-- Concurrency and rate limits. A type's are applied as its jobs are claimed. A key's are applied before:
-- only as many of its jobs are ready as may start. Both happen under the type's gate (try_admission_lock).

create or replace function rate_spent(limited_type integer, limit_key text, at timestamptz)
returns table (spent bigint) language sql stable as $$
  select coalesce(sum(jobs), 0) from rate_use where (type, key) = (limited_type, limit_key) and expires_at > at
$$;

-- How many more jobs of a type may start now (null: any number), and whether a rate counts their starts.
create or replace function type_capacity(wanted integer, out room integer, out rated boolean, out contended boolean)
language plpgsql as $$
declare
  limits task;
begin
  select * into limits from task where type = wanted;
  rated := coalesce(limits.rate, limits.key_rate) is not null;
  contended := (rated or limits.concurrency is not null) and not try_admission_lock(wanted);
  if contended then
    room := 0;
  elsif coalesce(limits.rate, limits.concurrency) is not null then
    room := greatest(0, least(
      limits.rate - (select spent from rate_spent(wanted, '', clock())),
      limits.concurrency - (
        select coalesce(sum(upper(run) - lower(run)), 0) from lease, unnest(jobs) run where limited_type = wanted)));
  end if;
end $$;

-- Counts one start for each entry of `keys`, for a period. The end is rounded up to a hundredth of the period,
-- which bounds the rows of one rate, and allows for the worker's margin and a handler's first steps.
create or replace function count_starts(wanted integer, keys text[], period double precision, margin double precision)
returns void language plpgsql as $$
declare
  until constant timestamptz := date_bin(
    seconds(period / 100), clock() + (clock_timestamp() - statement_timestamp()) + seconds(period * 1.01 + margin + 0.03),
    'epoch');
begin
  with counted as (
    insert into rate_use select wanted, k, until, count(*) from unnest(keys) k group by k
    on conflict (type, key, expires_at) do update set jobs = rate_use.jobs + excluded.jobs
    returning key, xmax = 0 as is_new)
  select array_agg(key) into keys from counted where is_new;
  perform request_admission(wanted, keys, until);
end $$;

-- Counts claimed jobs against their rates. Returns the seconds until they stop counting.
create or replace function charge_rates(wanted integer, taken bigint[], margin double precision)
returns double precision language plpgsql as $$
declare
  limits task;
  keys text[];
begin
  select * into limits from task where type = wanted;
  if limits.key_rate is not null and limits.key_concurrency is null then
    with started as (delete from limit_permit where ctid = any(limit_permit_rows(taken)) returning key)
    select array_agg(key) into keys from started;
  elsif limits.key_rate is not null then
    with started as (update limit_permit set started = true where ctid = any(limit_permit_rows(taken)) returning key)
    select array_agg(key) into keys from started;
  end if;
  if keys is not null then
    perform count_starts(wanted, keys, limits.key_period, margin);
  end if;
  if limits.rate is not null then
    perform count_starts(wanted, array_fill(''::text, array[cardinality(taken)]), limits.period, margin);
  end if;
  return least(limits.period, limits.key_period);
end $$;

-- Takes back starts that did not happen, with rows of their own that end just before those which counted them.
create or replace function refund_starts(leases bigint[], reported bigint[], unstarted int8multirange)
returns void language plpgsql as $$
begin
  insert into rate_use
  select limited_type, key, claimed_at + seconds(span), -count(*)
  from unnest(leases, reported) report (lease_id, job_id),
  lateral (select * from lease where id = lease_id and job_id <@ jobs * unstarted offset 0) lease,
  lateral (select * from task where type = limited_type offset 0) limits,
  lateral (values ('', period), ((select limit_key from job where id = job_id), key_period)) use (key, span)
  where key is not null and span is not null group by 1, 2, 3
  on conflict (type, key, expires_at) do update set jobs = rate_use.jobs + excluded.jobs;
end $$;

create or replace function forget_old_starts(wanted integer, keys text[]) returns void language plpgsql as $$
begin
  delete from rate_use where ctid = any(array(
    select lapsed.ctid from unnest(keys) k, lateral (
      select ctid from rate_use where (type, key) = (wanted, k) and expires_at <= (select clock()) offset 0) lapsed));
end $$;

create or replace function join_limit_queues(jobs bigint[]) returns void language plpgsql as $$
declare
  line record;
begin
  for line in
    with joined as (insert into limit_queue select type, limit_key, -priority, id from job where id = any(jobs) returning *)
    select type, array_agg(key order by first) as keys
    from (select type, key, min(job) as first from joined group by type, key) joiner group by type
  loop
    perform request_admission(line.type, line.keys);
  end loop;
end $$;

create or replace function leave_limit_queues(jobs bigint[]) returns bigint[] language plpgsql as $$
declare
  leavers bigint[];
begin
  with gone as (
    delete from limit_queue where ctid = any(array(
      select (select ctid from limit_queue where (type, key, rank, job) = (job.type, limit_key, -priority, id))
      from job where id = any(jobs) and limit_key is not null))
    returning job)
  select array(select job from gone) into leavers;
  return leavers;
end $$;

create or replace function limit_permit_rows(jobs bigint[]) returns tid[] language plpgsql stable as $$
begin
  return array(
    select (select ctid from limit_permit where (type, key, job) = (job.type, limit_key, id))
    from job where id = any(jobs) and limit_key is not null);
end $$;

create or replace function free_permits(jobs bigint[]) returns void language plpgsql as $$
declare
  line record;
begin
  for line in
    with freed as (delete from limit_permit where ctid = any(limit_permit_rows(jobs)) returning type, key)
    select type, array_agg(distinct key) as keys from freed group by type
  loop
    perform request_admission(line.type, line.keys);
    perform notify_workers();
  end loop;
end $$;

-- Makes as many jobs of these keys ready as their limits allow.
create or replace function advance_limit_queues(wanted integer, keys text[]) returns void language plpgsql as $$
declare
  limits task;
  share integer;
  admitted bigint[];
  unfinished text[];
  obstructed text[];
  now constant timestamptz := clock();
begin
  keys := array(select k from unnest(keys) k where (select true from limit_queue where (type, key) = (wanted, k) limit 1));
  if keys = '{}' then
    return;
  end if;
  share := greatest(4, 4000 / cardinality(keys));
  select * into limits from task where type = wanted;
  with line as materialized (
    select k, room, array(
      select ctid from limit_queue where (type, key) = (wanted, k) order by rank, job limit least(room, share)
      for update skip locked) as places
    from unnest(keys) k, lateral (
      select greatest(0, least(
        share + 1, limits.key_concurrency - count(*),
        case when limits.key_rate is not null then
          limits.key_rate - count(*) filter (where not started) - (select spent from rate_spent(wanted, k, now)) end)) as room
      from limit_permit where (type, key) = (wanted, k)) passes
  ), moved as (
    delete from limit_queue where ctid = any(array(select unnest(places) from line)) returning key, job
  ), passed as (
    insert into limit_permit (type, key, job) select wanted, key, job from moved
  ), left_behind as (
    select k, cardinality(places) = share as got_its_share from line where cardinality(places) < room
    and (select true from limit_queue where (type, key) = (wanted, k) order by rank, job offset cardinality(places) limit 1)
  )
  select array(select job from moved), array_agg(k) filter (where got_its_share), array_agg(k) filter (where not got_its_share)
  into admitted, unfinished, obstructed from left_behind;
  perform request_admission(wanted, unfinished);
  -- Somebody has locked these keys' jobs, and may yet put them back.
  perform request_admission(wanted, obstructed, clock() + seconds(0.05));
  perform route_jobs(admitted, 'key');
end $$;
