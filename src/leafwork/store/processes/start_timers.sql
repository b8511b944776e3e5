-- The timers of start events. Each has a row of `start_timer`, which names the job for its next time. A deployment
-- hands the row on to the new version if the timer is unchanged, and otherwise ends it. A job without a row does nothing.
-- The row of a timer that has used up repetitions stays, since any later version may have the same timer again.

-- Enqueues the job for a time of a start event, which is a Timer (bpmn/timers.py), and returns its id.
-- Locks: none.
create or replace function insert_timer_job(definition_key bigint, element text, timer json) returns bigint language sql as $$
  select id from insert_root('leafwork:timer',
    json_build_object('definition', definition_key, 'event', element, 'timer', timer), null, (timer ->> 'due')::timestamptz)
$$;

-- Gives a new version one timer, whose arguments are the fields of StartTimer (definitions.py). It goes on from the same
-- timer of an earlier version: with that one's job if it is live, and otherwise with its remaining repetitions.
-- Locks: the caller holds the process's rows of `start_timer`.
create or replace function add_start_timer(deployed definition, event_id text, continues text, timer_source text, timer jsonb)
returns void language plpgsql as $$
declare
  earlier start_timer;
  place tid;
  next_job bigint;
begin
  select ctid into place from start_timer
  where process = deployed.id and definition < deployed.key
    and case when continues is null then source = timer_source else element = continues and ended_at is null end
  order by definition desc, element = event_id desc limit 1;
  select * into earlier from start_timer where ctid = place;
  if place is null and continues is not null and timer -> 'left' is distinct from 'null' then
    earlier.remaining := 0; -- release 0.1.0 kept nothing of a timer that had fired for the last time
  end if;
  if (select live from is_live(earlier.job)) then
    next_job := earlier.job;
  elsif earlier.remaining is null then
    next_job := insert_timer_job(deployed.key, event_id, timer::json);
  elsif earlier.remaining > 0 then
    next_job := insert_timer_job(deployed.key, event_id, jsonb_set(timer, '{left}', to_jsonb(earlier.remaining - 1))::json);
  end if;
  -- The row is changed in place, so that a job which is waiting for its lock still finds it.
  update start_timer set job = next_job, definition = deployed.key, element = event_id, source = timer_source, ended_at = null
  where ctid = place;
  insert into start_timer (job, process, definition, element, source, remaining)
  select next_job, deployed.id, deployed.key, event_id, timer_source, earlier.remaining where place is null;
end $$;

-- Gives a new version its timers, and ends the other timers of its process as of `moment`. Those that continue the
-- previous version's go first, so that no other takes their rows.
-- Locks: the caller holds the lock on deploying. Takes the process's rows of `start_timer`.
create or replace function replace_start_timers(deployed definition, timers json, moment timestamptz)
returns void language plpgsql as $$
declare
  given record;
begin
  perform from start_timer where process = deployed.id for update;
  for given in
    select * from json_to_recordset(timers) t (element text, continues text, source text, timer jsonb) order by continues is null
  loop
    perform add_start_timer(deployed, given.element, given.continues, given.source, given.timer);
  end loop;
  delete from start_timer
  where process = deployed.id and (source is null or remaining is null) and (select live from is_live(job)) is not true;
  update start_timer set ended_at = moment where process = deployed.id and definition < deployed.key and ended_at is null;
end $$;

-- Starts the instance for a job's `timer`, and enqueues the job for the `following` time. A timer that has been ended
-- starts one only if it was due by then. The row leaves this job, so a second attempt does nothing.
-- Locks: takes the job's row of `start_timer`.
create or replace function fire_start_timer(job_id bigint, timer json, following json)
returns void language plpgsql {{entry}} as $$
declare
  fired start_timer;
begin
  select * into fired from start_timer where job = job_id for update;
  if not found or not (select live from is_live(job_id)) then
    return;
  end if;
  if (timer ->> 'due')::timestamptz <= coalesce(fired.ended_at, 'infinity') then
    perform start_by_event((null, fired.process, fired.definition, fired.element, null), '{}', '');
    fired.remaining := case when timer -> 'left' is null then 0 else (timer ->> 'left')::integer end;
  end if;
  update start_timer set remaining = fired.remaining, job = case
    when (following ->> 'due')::timestamptz <= coalesce(fired.ended_at, 'infinity')
    then insert_timer_job(fired.definition, fired.element, following) end
  where job = job_id;
end $$;
