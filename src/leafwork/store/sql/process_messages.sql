-- Messages and signals.
--
-- A publisher looks for waits, and a step that opens a wait looks for messages. So that the two cannot miss
-- each other, each holds the topic's lock until it commits. A publisher takes it before any tree. A step holds
-- trees already, so it only tries, and otherwise leaves itself an event to look again.

create or replace function topic_lock(topic text) returns bigint language sql immutable as $$
  select hashtextextended({{schema_name}} || '.topic.' || topic, 0)
$$;

create or replace function process_of(instance_id bigint) returns text language sql stable as $$
  select id from definition where key = (select definition from instance where id = instance_id)
$$;

-- Returns false if the process has had the message.
create or replace function use_message(used message, process_id text) returns boolean language plpgsql as $$
begin
  insert into message_use values (used.id, process_id, used.topic) on conflict do nothing;
  return found;
end $$;

create or replace function deliver(waits wait[], message_key bigint, variables text) returns void language plpgsql as $$
begin
  insert into event (instance, message, wait, kind, data)
  select instance, message_key, id, 'caught', variables from unnest(waits) order by instance, id;
  update wait set topic = null where ctid = any(array(
    select (select ctid from wait where (instance, id) = (w.instance, w.id)) from unnest(waits) w where not repeats));
end $$;

-- Locks the trees of these waits, and gives those that are still open.
create or replace function lock_waits(waits wait[], other_jobs bigint[]) returns wait[] language plpgsql as $$
begin
  perform lock_trees(array(select instance from unnest(waits)) || other_jobs);
  return array(
    select fresh from unnest(waits) w,
    lateral (select wait from wait where (instance, id) = (w.instance, w.id) and topic || '' = w.topic offset 0) f (fresh));
end $$;

-- Locks and gives the oldest wait on a topic of each process, or of the one that is named.
create or replace function choose_waits(wanted text, process_id text) returns wait[] language plpgsql as $$
declare
  chosen wait[];
  taken wait[];
begin
  loop
    chosen := array(
      select distinct on (process_of(instance)) wait from wait
      where topic = wanted and (process_id is null or process_of(instance) = process_id)
      order by process_of(instance), instance, id);
    taken := lock_waits(chosen, '{}');
    exit when cardinality(taken) = cardinality(chosen);
  end loop;
  return taken;
end $$;

-- A process has one live instance for each correlation key that has started one. The key that says so begins
-- with a character that no user's key can hold.
create or replace function start_by_event(start start_event, variables text, correlation text) returns bigint
language plpgsql as $$
declare
  args constant json := json_build_object(
    'process', start.process, 'definition', start.definition, 'event', start.element, 'variables', variables::json);
  key constant text := chr(30) || start.process || chr(30) || nullif(correlation, '');
  planted record := plant_root('leafwork:process', args, key);
begin
  if planted.id is null then
    -- The holder's end looks for buffered messages. It either comes before this lock, or after this commit.
    perform lock_trees(array[planted.holder]);
    planted := plant_root('leafwork:process', args, key);
  end if;
  return planted.id;
end $$;

-- Starts an instance for the oldest message that had to wait for the last one with its key.
create or replace function start_buffered(process_id text, correlation text) returns void language plpgsql as $$
declare
  next record;
begin
  select start_event as start, buffered.* into next from start_event, lateral (
    select id, message from message
    where topic = start_event.topic || correlation and id > definition and (expires_at > clock()) is true
      and (select true from message_use used where (used.message, used.process) = (id, process_id)) is null
    order by id limit 1) buffered
  where process = process_id order by id limit 1;
  if found and use_message(next.message, process_id) then
    perform start_by_event(next.start, (next.message).variables, correlation);
  end if;
end $$;

-- Returns the message's key and the instances that it has reached or started, or null for a duplicate.
-- `skipped` is the seconds by which a test has moved its worker's clock, which is the one that judges expiry.
create or replace function publish(
  start_topic text, correlation text, payload text, ttl double precision, unique_id text, skipped double precision
) returns json language plpgsql {{entry}} as $$
declare
  now constant timestamptz := case when skipped > 0 then statement_timestamp() + seconds(skipped) else clock() end;
  wanted constant text := start_topic || correlation;
  key bigint;
  taken wait[];
  start start_event;
  reached bigint[];
  processes text[];
  started bigint;
begin
  perform require_fresh_snapshots();
  perform pg_advisory_xact_lock(topic_lock(wanted));
  if unique_id is not null and exists (
    select from message where topic = wanted and message_id = unique_id and (expires_at > now) is true
  ) then
    return null;
  end if;
  key := nextval('job_id');
  taken := choose_waits(wanted, null);
  perform deliver(taken, key, payload);
  reached := array(select instance from unnest(taken));
  perform wake(reached);
  processes := array(select process_of(unnest(reached)));
  for start in select * from start_event where topic = start_topic and process <> all(processes) order by process loop
    started := start_by_event(start, payload, correlation);
    if started is not null then
      reached := reached || started;
      processes := processes || start.process;
    end if;
  end loop;
  if ttl > 0 then
    insert into message values (wanted, key, now + seconds(ttl), unique_id, payload);
    insert into message_use select key, unnest(processes), wanted;
  end if;
  return json_build_array(key, reached);
end $$;

-- Offers a message that came too late for a wait to the other waits of that process. A job does it, since a
-- step may lock no tree but its own.
create or replace function resend_message(wanted text, key bigint, process_id text)
returns void language plpgsql {{entry}} as $$
declare
  buffered message;
  taken wait[];
begin
  perform pg_advisory_xact_lock(topic_lock(wanted));
  select * into buffered from message where (topic, id) = (wanted, key) and (expires_at > clock()) is true;
  if not found then
    return;
  end if;
  taken := choose_waits(wanted, process_id);
  if (case when taken <> '{}' then use_message(buffered, process_id) end) then
    perform deliver(taken, key, buffered.variables);
    perform wake(array[(taken[1]).instance]);
  end if;
end $$;

-- Gives new waits the buffered messages that are for them. The number of locks that it takes is bounded, since
-- the server's table of them is.
create or replace function look_for_messages(waits wait[]) returns void language plpgsql as $$
declare
  open wait;
  buffered message;
  tries integer := 0;
begin
  foreach open in array waits loop
    tries := tries + 1;
    if tries <= 500 and pg_try_advisory_xact_lock_shared(topic_lock(open.topic)) then
      for buffered in
        select * from message where topic = open.topic and (expires_at > clock()) is true and (
          select true from message_use used where (used.message, used.process) = (id, (select process_of(open.instance)))) is null
        order by id
      loop
        continue when not use_message(buffered, process_of(open.instance));
        perform deliver(array[open], buffered.id, buffered.variables);
        exit when not open.repeats;
      end loop;
    else
      insert into event (instance, wait, kind) values (open.instance, open.id, 'look');
      update job set run_at = clock() + seconds(0.05) where id = open.instance and tries <= 500;
    end if;
  end loop;
end $$;

-- Returns the signal's key and how many instances it has reached or started. `sender` is the job that will
-- complete in this transaction, if any, so that its tree is locked in order with the others.
create or replace function broadcast(wanted text, payload text, sender bigint) returns json language plpgsql {{entry}} as $$
declare
  waits wait[];
  reached bigint[];
  started integer;
begin
  perform require_fresh_snapshots();
  waits := lock_waits(array(select wait from wait where topic = wanted), array[sender]);
  perform deliver(waits, null, payload);
  reached := array(select distinct instance from unnest(waits) order by instance);
  -- A crowd is woken in waves, so that other instances get their steps in between.
  for wave in 1 .. (cardinality(reached) - 1) / 1000 loop
    update job set run_at = clock() + seconds(wave * 0.2)
    where id = any(array(select job from waiting where job = any(reached[wave * 1000 + 1 : wave * 1000 + 1000])));
  end loop;
  perform wake(reached);
  select count(start_by_event(start_event, payload, '')) into started from start_event where topic = wanted;
  return json_build_array(nextval('job_id'), cardinality(reached) + started);
end $$;

-- Returns how many expired messages it deleted.
create or replace function sweep_messages(most integer) returns integer language plpgsql as $$
declare
  swept bigint[];
begin
  with gone as (
    delete from message where ctid = any(array(
      select ctid from message where expires_at <= clock() order by expires_at limit most for update skip locked))
    returning id)
  select array(select id from gone) into swept;
  delete from message_use where message = any(swept);
  return cardinality(swept);
end $$;
