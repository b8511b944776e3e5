-- Throughput and durations.
--
-- Reports only insert, so they never wait for each other. They add a row to `metric_delta` for the jobs of a type that
-- ended together, with one `sample` job whose duration stands for all. They also add a row to `attempt_timing` for each
-- lease, with the time of its claim. Workers call `roll_up` in the background, which moves the deltas into `activity`
-- (by period, for charts) and `event_total` (by duration, since the schema was installed).

-- The lengths of period in `activity`, and how far back each is kept.
create or replace view activity_span (span, kept) as values
  (5, interval '10 minutes'), (30, interval '1 hour'), (600, interval '1 day'), (3600, interval '7 days');

-- The lower bounds of the buckets of durations, in seconds.
-- Locks: none.
create or replace function duration_bounds() returns double precision[] language sql immutable as $$
  select '{0,0.005,0.01,0.025,0.05,0.1,0.25,0.5,1,2.5,5,10,30,60,300,900,3600}'::double precision[]
$$;

-- When and by which worker a job was claimed, for the attempt that was reported at a given time. Outcomes and failures
-- carry exactly that time, so no job needs a write of its own to record its start.
-- Locks: none.
create or replace function attempt_timing_of(job_id bigint, reported_at timestamptz)
returns table (claimed_at timestamptz, worker text) language sql stable as $$
  select claimed_at, worker from attempt_timing where ended_at = reported_at and job_id <@ jobs limit 1
$$;

-- Deletes old periods and timings, and the extensions of leases that are gone. Returns whether more timings may be
-- left.
-- Locks: the caller holds the advisory lock of roll_up. Skips locked rows of `extension`.
create or replace function prune_metrics(most integer) returns boolean language plpgsql as $$
declare
  pruned integer;
begin
  delete from activity where ctid = any(array(
    select old.ctid from activity_span, lateral (
      select ctid from activity where span = activity_span.span and at < clock() - kept - seconds(2 * span) limit most) old));
  delete from extension where ctid = any(array(
    select ctid from extension where (select true from lease where id = extension.lease) is null for update skip locked));
  -- Timings outlast the trees that are kept for the default time by a day.
  delete from attempt_timing where ctid = any(array(
    select ctid from attempt_timing where ended_at < clock() - interval '2 days' order by ended_at limit most));
  get diagnostics pruned = row_count;
  return pruned = most;
end $$;

-- Adds up to `most` rows of `metric_delta` to `activity` and `event_total`, and deletes them. Returns whether more may
-- be left.
-- Locks: tries an advisory lock, and does nothing while another worker has it.
create or replace function roll_up(most integer) returns boolean language plpgsql {{entry}} set lock_timeout = '1s' as $$
declare
  taken integer;
begin
  if not try_lock('roll up') then
    return false;
  end if;
  with gone as (delete from metric_delta where ctid = any(array(select ctid from metric_delta limit most)) returning *),
  timed as materialized (
    select *, (select greatest(0, date_part('epoch', at - claimed_at)) from attempt_timing_of(sample, at)) as took from gone
  ), totalled as (
    insert into event_total
    select type, event, coalesce(width_bucket(took, duration_bounds()), 0), sum(jobs), coalesce(sum(jobs * took), 0)
    from timed group by 1, 2, 3
    on conflict (type, event, bucket) do update
    set jobs = event_total.jobs + excluded.jobs, seconds = event_total.seconds + excluded.seconds
  ), charted as (
    insert into activity
    select span, date_bin(seconds(span), at, 'epoch'), type,
      coalesce(sum(jobs) filter (where event = 'succeeded'), 0), coalesce(sum(jobs) filter (where event = 'failed'), 0),
      coalesce(sum(jobs) filter (where event = 'dead'), 0),
      coalesce(sum(jobs) filter (where event = 'succeeded' and took is not null), 0),
      coalesce(sum(jobs * took) filter (where event = 'succeeded'), 0)
    from timed, activity_span where event <> 'cancelled' group by 1, 2, 3
    on conflict (span, at, type) do update
    set succeeded = activity.succeeded + excluded.succeeded, failed = activity.failed + excluded.failed,
      dead = activity.dead + excluded.dead, timed = activity.timed + excluded.timed, seconds = activity.seconds + excluded.seconds)
  select count(*) into taken from timed;
  perform mark_sequences();
  return prune_metrics(most) or taken = most;
end $$;

-- The periods of one length, oldest first and up to the one under way, for one type or for all.
-- Locks: none.
create or replace function read_activity(wanted_span integer, type_name text) returns json language plpgsql stable {{entry}} as $$
declare
  step constant interval := seconds(wanted_span);
  latest constant timestamptz := date_bin(step, clock(), 'epoch');
  earliest constant timestamptz := latest - (select kept from activity_span where span = wanted_span) + step;
  wanted constant integer := (select index from known_type where name = type_name);
begin
  return (
    select json_agg(json_build_array(
      date_part('epoch', start), date_part('epoch', least(step, clock() - start)), succeeded, failed, dead, mean) order by start)
    from generate_series(earliest, latest, step) start, lateral (
      select coalesce(sum(succeeded), 0) as succeeded, coalesce(sum(failed), 0) as failed, coalesce(sum(dead), 0) as dead,
        sum(seconds) / nullif(sum(timed), 0) as mean
      from activity where (span, at) = (wanted_span, start) and (type_name is null or type = wanted)) sums);
end $$;

-- Each type's events since the schema was installed, by bucket of duration, with the buckets' bounds.
-- Locks: none.
create or replace function read_totals() returns json language sql stable {{entry}} as $$
  select json_build_object('bounds', duration_bounds(), 'totals', array(
    select json_build_array(name, event, bucket, jobs, seconds)
    from event_total, lateral (select name from named_index where index = type limit 1) named order by type, event, bucket))
$$;
