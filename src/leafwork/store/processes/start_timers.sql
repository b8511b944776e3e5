-- The timers of start events. Each has a row of `start_timer`, which names the job for its next time. A deployment
-- hands the row on to the new version if the timer is unchanged, and otherwise ends it. A job without a row does nothing.

-- Enqueues the job for a time of a start event, which is a Timer (bpmn/timers.py), and returns its id.
-- Locks: none.
create or replace function insert_timer_job(definition_key bigint, element text, timer json) returns bigint language sql as $$
  select id from insert_root('leafwork:timer',
    json_build_object('definition', definition_key, 'event', element, 'timer', timer), null, (timer ->> 'due')::timestamptz)
$$;

-- Gives a new version its timers, which are StartTimers (definitions.py), and ends the other timers of its process as of
-- `moment`. An unchanged timer that has fired for the last time stays over, and one whose job has failed starts anew.
-- Locks: the caller holds the lock on deploying. Takes the process's rows of `start_timer`.
create or replace function replace_start_timers(deployed definition, timers json, moment timestamptz)
returns void language plpgsql as $$
declare
  given record;
  previous bigint;
begin
  perform from start_timer where process = deployed.id for update;
  for given in select * from json_to_recordset(timers) t (element text, continues text, timer json) loop
    select job into previous from start_timer
    where process = deployed.id and element = given.continues and definition < deployed.key and ended_at is null;
    if (select live from is_live(previous)) then
      update start_timer set definition = deployed.key, element = given.element where job = previous;
    elsif given.continues is null or previous is not null or json_typeof(given.timer -> 'left') = 'null' then
      insert into start_timer
      values (insert_timer_job(deployed.key, given.element, given.timer), deployed.id, deployed.key, given.element);
    end if;
  end loop;
  delete from start_timer where process = deployed.id and (select live from is_live(job)) is not true;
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
  end if;
  if (following ->> 'due')::timestamptz <= coalesce(fired.ended_at, 'infinity') then
    update start_timer set job = insert_timer_job(fired.definition, fired.element, following) where job = job_id;
  else
    delete from start_timer where job = job_id;
  end if;
end $$;
