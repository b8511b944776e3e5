-- A database of Leafwork 0.1.0, from `make save-release`. Never edit it.
--
-- PostgreSQL database dump
--

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA leafwork;

CREATE TYPE leafwork.job_state AS ENUM (
    'waiting',
    'scheduled',
    'blocked',
    'ready',
    'running',
    'succeeded',
    'dead',
    'cancelled'
);

CREATE TYPE leafwork.ending AS (
	job bigint,
	state leafwork.job_state,
	result text,
	error text,
	cancelled_by bigint
);

CREATE TYPE leafwork.failure_policy AS ENUM (
    'collect',
    'fail',
    'abort'
);

CREATE TYPE leafwork.forest AS (
	kinds json,
	kind_of integer[],
	parents integer[],
	owners integer[],
	args text[],
	names json
);

CREATE TYPE leafwork.job_event AS ENUM (
    'succeeded',
    'dead',
    'cancelled',
    'failed'
);

CREATE TYPE leafwork.kind AS (
	type text,
	priority integer,
	max_attempts integer,
	timeout double precision,
	keep double precision,
	delay double precision,
	run_at timestamp with time zone,
	unique_key text,
	unique_for double precision,
	on_duplicate text,
	group_key text,
	tenant text,
	limit_key text,
	on_failure leafwork.failure_policy,
	deadline double precision,
	deadline_at timestamp with time zone,
	trace text
);

CREATE TYPE leafwork.opening AS (
	id integer,
	scopes integer[],
	element text,
	type text,
	args text,
	headers text,
	retries integer,
	due timestamp with time zone,
	task jsonb,
	topic text,
	repeats boolean,
	incident text,
	message text
);

CREATE TYPE leafwork.refusal AS (
	node integer,
	fatal boolean,
	error text,
	message text,
	existing bigint
);

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE leafwork.frame (
    instance bigint NOT NULL,
    id integer NOT NULL,
    body integer NOT NULL,
    tokens text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.item (
    instance bigint NOT NULL,
    body integer NOT NULL,
    "position" integer NOT NULL,
    value text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.shared_value (
    key text NOT NULL COLLATE pg_catalog."C",
    instance bigint NOT NULL,
    value text NOT NULL
);

CREATE TABLE leafwork.variable (
    instance bigint NOT NULL,
    scope integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);

CREATE TYPE leafwork.step AS (
	instance bigint,
	definition bigint,
	last_event bigint,
	late_events bigint[],
	root text,
	result text,
	more boolean,
	opened leafwork.opening[],
	closed integer[],
	frames leafwork.frame[],
	variables leafwork.variable[],
	shared leafwork.shared_value[],
	ended_scopes integer[],
	items leafwork.item[],
	ended_bodies integer[],
	thrown text[],
	trail text
);

CREATE FUNCTION leafwork.abandon(instances bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  perform cancel_below(instances, 'Cancelled: instance %s has ended');
  update instance set root = null where id = any(instances);
  update incident set resolved_at = clock() where instance = any(instances) and resolved_at is null;
  delete from wait where instance = any(instances);
  delete from event where instance = any(instances);
  delete from frame where instance = any(instances);
  delete from item where instance = any(instances);
  delete from variable where instance = any(instances) and scope > 0;
end $$;

CREATE FUNCTION leafwork.accept(leases bigint[], jobs bigint[]) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
declare
  report record;
  leased int8multirange;
  held int8multirange; -- reported and still leased
  since timestamptz;
  holder text;
  any_revoked boolean;
  cancelled int8multirange;
  returned int8multirange[] := '{}';
  accepted integer[] := '{}';
begin
  perform lock_trees(jobs);
  for report in
    select lease, range_agg(only_job(job)) as jobs, array_agg(n::integer) as places
    from unnest(leases, jobs) with ordinality reported (lease, job, n) group by lease order by lease
  loop
    select lease.jobs, claimed_at, (select name from worker where id = lease.worker),
      (select true from revoked where revoked.lease = report.lease limit 1)
    into leased, since, holder, any_revoked from lease where id = report.lease for no key update;
    continue when not found;
    held := case when report.jobs = leased then leased else report.jobs * leased end;
    insert into stint values (clock(), since, holder, held);
    cancelled := '{}';
    if any_revoked then
      with settled as (delete from revoked where lease = report.lease and job <@ report.jobs returning job)
      select coalesce(range_agg(only_job(job)), '{}') into cancelled from settled;
    end if;
    if held <> report.jobs or cancelled <> '{}' then
      report.places := array(select n from unnest(report.places) n where jobs[n] <@ leased and not jobs[n] <@ cancelled);
    end if;
    accepted := accepted || report.places;
    returned := array_append(returned, held);
    if held = leased then
      delete from lease where id = report.lease;
    else
      update lease set jobs = leased - held where id = report.lease;
    end if;
    if cancelled <> '{}' then
      perform lay_to_rest(array(select job from members(cancelled)));
    end if;
  end loop;
  if (select true from key_pass order by type desc, key desc, job desc limit 1) then
    perform free_passes(array(select job from unnest(returned) part, members(part)));
  end if;
  return accepted;
end $$;

CREATE FUNCTION leafwork.act(action text, jobs bigint[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  top bigint;
  ended int8multirange;
  changed integer := 0;
  refusals text[] := '{}';
begin
  perform require_fresh_snapshots();
  perform lock_trees(jobs);
  jobs := array(select id from job_status where id = any(jobs) order by id);
  if action = 'cancel' then
    changed := cancel_jobs(jobs);
  elsif action in ('pause', 'resume') then
    changed := set_paused(jobs, action = 'pause');
  else
    ended := id_set(jobs) - id_set(live_jobs(jobs));
    foreach top in array jobs loop
      -- An earlier one's retry has taken it along.
      continue when top <@ ended and live_jobs(array[top]) <> '{}';
      begin
        changed := changed + case action when 'retry' then retry_job(top) when 'delete' then delete_tree(top) end;
      exception when sqlstate 'LW003' then
        refusals := array_append(refusals, sqlerrm);
      end;
    end loop;
  end if;
  return json_build_object('found', cardinality(jobs), 'changed', changed, 'refusals', refusals);
end $$;

CREATE FUNCTION leafwork.act_on_schedule(action text, wanted text) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  plan schedule;
begin
  select * into plan from schedule where name = wanted for update;
  if not found then
    return null;
  elsif action = 'fire' then
    return to_json(start_run(plan, clock()));
  elsif action = 'delete' then
    delete from schedule where name = wanted;
  else
    update schedule set paused = (action = 'pause') where name = wanted;
  end if;
  return '{}';
end $$;

CREATE FUNCTION leafwork.admits(client integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  if client > 1 then
    raise exception using errcode = 'LW001', message = format(
      'schema %s is at revision 1, and this release of Leafwork needs %s. Run `leafwork migrate`.',
      'leafwork', client);
  elsif client < 1 then
    raise exception using errcode = 'LW001', message = format(
      'schema %s is at revision 1, too new for this release of Leafwork (revision %s). Upgrade Leafwork.',
      'leafwork', client);
  end if;
  return true;
end $$;

CREATE FUNCTION leafwork.adopt(worker_id uuid, lease_id bigint, job_id bigint, names text[]) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  old lease;
begin
  perform lock_trees(array[job_id]);
  select * into old from lease where id = lease_id and job_id <@ jobs for no key update;
  if not found or (select lingering from job where id = job_id) then
    return '{}';
  end if;
  update lease set jobs = jobs - id_set(array[job_id]) where id = lease_id;
  delete from lease where id = lease_id and jobs = '{}';
  update job set strikes = strikes + 1 where id = job_id;
  update worker set starter = old.worker where id = worker_id;
  return concat(
    '{"shares":[[', array_position(usable_indexes(names), (select type from job where id = job_id)) - 1, ',',
    new_lease(worker_id, array[job_id], old.limited_type), ',false,[', describe(array[job_id], '{}', '{}'), ']]]}');
end $$;

CREATE FUNCTION leafwork.advance_groups(keys text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  firsts constant tid[] := array(
    select first.ctid from unnest(keys) wanted,
    lateral (select ctid from group_line where key = wanted order by turn limit 1) first
    where (select true from group_head where key = wanted) is null);
  heads bigint[];
begin
  with moved as (
    delete from group_line where ctid = any(array(select ctid from group_line where ctid = any(firsts) for update skip locked))
    returning key, job
  ), crowned as (insert into group_head select * from moved)
  select array(select job from moved) into heads;
  if cardinality(heads) < cardinality(firsts) then
    -- Somebody is cancelling or pausing a first in line. Until that is settled, nobody may pass it.
    perform knock_for(-1, array(
      select wanted from unnest(keys) wanted where (select true from group_head where key = wanted) is null
    ), clock() + seconds(0.05));
  end if;
  perform offer(heads, 'group');
end $$;

CREATE FUNCTION leafwork.advance_keys(wanted integer, keys text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  limits task;
  share integer;
  admitted bigint[];
  unfinished text[];
  obstructed text[];
  now constant timestamptz := clock();
begin
  keys := array(select k from unnest(keys) k where (select true from key_line where (type, key) = (wanted, k) limit 1));
  if keys = '{}' then
    return;
  end if;
  share := greatest(4, 4000 / cardinality(keys));
  select * into limits from task where type = wanted;
  with line as materialized (
    select k, room, array(
      select ctid from key_line where (type, key) = (wanted, k) order by rank, job limit least(room, share)
      for update skip locked) as places
    from unnest(keys) k, lateral (
      select greatest(0, least(
        share + 1, limits.key_concurrency - count(*),
        case when limits.key_rate is not null then
          limits.key_rate - count(*) filter (where not started) - (select spent from rate_spent(wanted, k, now)) end)) as room
      from key_pass where (type, key) = (wanted, k)) passes
  ), moved as (
    delete from key_line where ctid = any(array(select unnest(places) from line)) returning key, job
  ), passed as (
    insert into key_pass (type, key, job) select wanted, key, job from moved
  ), left_behind as (
    select k, cardinality(places) = share as got_its_share from line where cardinality(places) < room
    and (select true from key_line where (type, key) = (wanted, k) order by rank, job offset cardinality(places) limit 1)
  )
  select array(select job from moved), array_agg(k) filter (where got_its_share), array_agg(k) filter (where not got_its_share)
  into admitted, unfinished, obstructed from left_behind;
  perform knock_for(wanted, unfinished);
  -- Somebody has locked these keys' jobs, and may yet put them back.
  perform knock_for(wanted, obstructed, clock() + seconds(0.05));
  perform offer(admitted, 'key');
end $$;

CREATE FUNCTION leafwork.advance_schedule(wanted text, seen_digest text, seen timestamp with time zone, runs timestamp with time zone[], next timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  plan schedule;
  due timestamptz;
  notes text[] := '{}';
begin
  update schedule set next_at = next where name = wanted and (digest, next_at) = (seen_digest, seen) returning * into plan;
  if not found or plan.paused then
    return '[]';
  end if;
  foreach due in array runs loop
    if plan.overlap = 'skip' and live_jobs(array[plan.last_job]) <> '{}' then
      notes := array_append(notes, format('its last run, job %s, is still live', plan.last_job));
      continue;
    elsif plan.overlap = 'cancel' then
      perform act('cancel', array[plan.last_job]);
    end if;
    notes := notes || array_remove(array[(start_run(plan, due)).refusal], null);
  end loop;
  return to_json(notes);
end $$;

CREATE FUNCTION leafwork.after_model_jobs(jobs bigint[], final leafwork.job_state) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  instances bigint[];
  keys text[];
begin
  if final = 'succeeded' then
    with told as (
      insert into event (instance, wait, kind) select instance, id, 'done' from waits_of(jobs)
        order by job returning instance)
    select array_agg(instance) into instances from told;
    perform wake(instances);
  else
    -- A job that went down with an ancestor has no instance left to tell.
    insert into incident (instance, job, created_at, wait, token, element, kind, message)
    select instance, job, clock(), id, scopes[1], element, case type
      when 'leafwork:process' then 'CALLED_ELEMENT_ERROR'
      when 'leafwork:decision' then 'DECISION_EVALUATION_ERROR'
      else 'JOB_NO_RETRIES' end, coalesce(error, '')
    from waits_of(jobs) served,
    lateral (select error from outcome where job = served.job and cancelled_by is null offset 0) ended,
    lateral (select (select name from named_index where index = type) from job where id = served.job offset 0) named (type);
  end if;
  update user_task set open = false where job = any(jobs);
  select array_agg(id) filter (where is_instance), array_agg(unique_key) filter (where unique_key ^@ chr(30))
  into instances, keys from job where id = any(jobs);
  if instances is not null and final <> 'succeeded' then
    perform abandon(instances);
  end if;
  if keys is not null then
    perform start_buffered(split_part(key, chr(30), 2), split_part(key, chr(30), 3)) from unnest(keys) key;
  end if;
end $$;

CREATE FUNCTION leafwork.allowance(wanted integer, OUT room integer, OUT rated boolean, OUT contended boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  limits task;
begin
  select * into limits from task where type = wanted;
  rated := coalesce(limits.rate, limits.key_rate) is not null;
  contended := (rated or limits.concurrency is not null) and not try_gate(wanted);
  if contended then
    room := 0;
  elsif coalesce(limits.rate, limits.concurrency) is not null then
    room := greatest(0, least(
      limits.rate - (select spent from rate_spent(wanted, '', clock())),
      limits.concurrency - (
        select coalesce(sum(upper(run) - lower(run)), 0) from lease, unnest(jobs) run where limited_type = wanted)));
  end if;
end $$;

CREATE FUNCTION leafwork.announce(topic text, payload text) RETURNS void
    LANGUAGE sql
    AS $$
  select pg_notify('leafwork' || '.' || topic, payload)
$$;

CREATE FUNCTION leafwork.answer_knocks(types integer[]) RETURNS double precision
    LANGUAGE plpgsql
    AS $$
declare
  gate integer;
  keys text[];
  timed text[];
  next_at timestamptz;
  soonest double precision;
begin
  if (select true from knock order by type desc, due desc limit 1) is null then
    return null;
  end if;
  foreach gate in array -1 || types loop
    next_at := (select min(due) from knock where type = gate);
    if next_at <= clock() then
      if try_gate(gate) then
        with answered as (
          delete from knock where ctid = any(array(
            select ctid from (
              select ctid, sum(size) over (order by due, id rows unbounded preceding) as so_far
              from knock where type = gate and due <= clock() order by due, id limit 200) oldest
            where so_far <= 2000))
          returning due, knock.keys)
        select array(select distinct unnest(answered.keys) from answered),
          array(select distinct unnest(answered.keys) from answered where due > 'epoch') into keys, timed;
        if gate = -1 then
          perform advance_groups(keys);
        else
          perform forget_old_starts(gate, timed);
          perform advance_keys(gate, keys);
        end if;
        next_at := (select min(due) from knock where type = gate);
      else
        next_at := clock() + seconds(0.005);
      end if;
    end if;
    soonest := least(soonest, date_part('epoch', next_at - clock()));
  end loop;
  return soonest;
end $$;

CREATE FUNCTION leafwork.assign_user_task(job_id bigint, who text, override boolean) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  refusal constant json := lock_user_task(job_id);
begin
  if refusal is not null then
    return refusal;
  end if;
  update user_task set assignee = who where job = job_id and (override or assignee is null);
  return case when not found then '"assigned"' end;
end $$;

CREATE FUNCTION leafwork.backoff(job_id bigint) RETURNS double precision
    LANGUAGE sql
    AS $$
  select least(first * 2 ^ least(attempts, 64), greatest(first, 3600)) * (0.75 + random() / 2)
  from job, coalesce((select backoff from task where type = job.type), 1) first where id = job_id
$$;

CREATE FUNCTION leafwork.begin_completion() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  perform require_fresh_snapshots();
  perform set_config('idle_in_transaction_session_timeout', '10s', true);
end $$;

CREATE FUNCTION leafwork.behind(among bigint[], last_event bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  process constant integer := (select index from (select 0, ''::text where false union all select 0, 'leafwork:process' union all select 1, 'leafwork:timer' union all select 2, 'leafwork:signal' union all select 3, 'leafwork:decision' union all select 4, 'io.camunda.zeebe:userTask' union all select 5, 'io.camunda:http-json:1' union all select 6, 'leafwork:python' union all select 7, 'leafwork:javascript' union all select 8, 'leafwork:message') reserved (index, name) where name = 'leafwork:process');
begin
  among := coalesce(among,
    array(select unnest(jobs) from ready where type = process limit 1000)
    || array(select job from lease, members(jobs) where review_at is null limit 1000));
  last_event := coalesce(last_event, (select max(id + 0) from event where instance = any(among)), 0);
  return json_build_array(array(
    select id from job where id = any(among) and type = process and not paused and case
      when is_instance then (select min(event.id) <= last_event from event where instance = job.id)
      else (select state in ('ready', 'running') from job_status where job_status.id = job.id) end), last_event);
end $$;

CREATE FUNCTION leafwork.broadcast(wanted text, payload text, sender bigint) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION leafwork.broken_invariants() RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    AS $$
  with live as materialized (
    select id, parent, wait, group_key, limit_key, unique_key, type, paused or lingering as on_hold
    from job where not exists (select from outcome where job = id)
  ), places as materialized (select * from placement),
  knocked as materialized (select type, unnest(keys) as key from knock),
  counted as (
    select waiting.job, count(*) filter (where state is null) as pending, count(*) filter (where state <> 'succeeded') as failed
    from waiting join job parent on parent.id = waiting.job
    join job child on child.parent = parent.id and child.id >= coalesce(parent.returned, 0)
    left join outcome on outcome.job = child.id group by waiting.job
  ), breach (rule, job) as (
    select 'a live job stands in exactly one place', id from live left join places on job = id group by id having count(job) <> 1
    union all
    select 'only live jobs stand in a queue', job from places where not exists (select from live where id = job)
    union all
    select 'a waiting parent has a live child, and its counts agree', job from waiting left join counted using (job)
    where (waiting.pending = 0 or (waiting.pending, waiting.failed) is distinct from (counted.pending, counted.failed))
      and not exists (select from instance where id = job) and not exists (select from user_task where user_task.job = waiting.job)
    union all
    select 'an instance with an event does not wait', job from waiting where exists (select from event where instance = job)
    union all
    select 'a live instance waits for each of its live jobs', id from live
    where wait is not null and not exists (select from wait where job = live.id and instance in (select id from live))
    union all
    select 'a job that an instance waits for is live, or has left an event or an incident', instance from wait
    where job is not null and not exists (select from live where id = job)
      and not exists (select from event where (event.instance, event.wait) = (wait.instance, wait.id))
      and not exists (select from incident where incident.job = wait.job and resolved_at is null)
    union all
    select 'the parent of a live job waits', id from live
    where parent is not null and wait is null and not exists (select from waiting where job = parent)
    union all
    select 'only paused jobs are held', job from held join live on id = job where not on_hold
    union all
    select 'a unique key belongs to a live job, or has an end', job from unique_key
    where until is null and not exists (select from live where id = job)
    union all
    select 'a live job holds its unique key', id from live
    where unique_key is not null and not exists (select from unique_key where job = id)
    union all
    select 'a group''s head or a limit''s slot belongs to a job that has left the line', job
    from (select job from group_head union all select job from key_pass) holder
    where not exists (select from places where places.job = holder.job and place not in ('waiting', 'group_line'))
      and not exists (select from revoked where revoked.job = holder.job)
      and not exists (select from instance where id = holder.job and root is not null)
    union all
    select 'a group with a line has a head or a knock', min(job) from group_line line
    where not exists (select from group_head where key = line.key) and not exists (select from knocked where (type, key) = (-1, line.key))
    group by key
    union all
    select 'a limit key with a line has a job under way or a knock', min(job) from key_line line
    where not exists (select from key_pass where (type, key) = (line.type, line.key))
      and not exists (select from knocked where (type, key) = (line.type, line.key))
    group by type, key
  )
  select coalesce(json_object_agg(rule, jobs), '{}') from (
    select rule, (array_agg(job order by job))[:10] as jobs from breach group by rule) listed
$$;

CREATE FUNCTION leafwork.cancel_below(tops bigint[], reason text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  endings ending[];
begin
  with recursive below (id, has_children, top) as (
    select top, true, top from unnest(tops) top
    union all
    select child.id, child.has_children, top from below, lateral (
      select id, has_children from job
      where parent = below.id and (select true from outcome where job = id) is null offset 0) child
    where below.has_children and (below.id = top or below.id not in (select unnest(tops)))
  )
  select array_agg((id, 'cancelled', null, format(reason, top), top)::ending) into endings from below where id <> top;
  if endings is not null then
    perform take_away(array(select job from unnest(endings)));
    perform record_outcomes(endings, 'cancelled');
    update waiting set pending = 0, failed = failed + pending where job = any(tops);
  end if;
end $$;

CREATE FUNCTION leafwork.cancel_jobs(tops bigint[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  doomed integer;
begin
  tops := live_jobs(tops);
  doomed := cardinality(live_jobs(array(select * from subtree(tops))));
  perform cancel_below(tops, 'Cancelled: job %s was cancelled');
  tops := live_jobs(tops); -- without those that were below another
  perform take_away(tops);
  perform end_jobs(array(select (id, 'cancelled', null, 'Cancelled: on request', null)::ending from unnest(tops) id));
  return doomed;
end $$;

CREATE FUNCTION leafwork.candidates(states leafwork.job_state[], before bigint, most integer) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  if states is null or states && '{succeeded,cancelled}' then
    return array(select id from job where id < before order by id desc limit most);
  end if;
  return array(
    select job from (
      (select job from outcome where 'dead' = any(states) and state = 'dead' and job < before order by job desc limit most)
      union all
      (select job from waiting where 'waiting' = any(states) and job < before order by job desc limit most)
      union all
      select job from lease, members(jobs) where 'running' = any(states)
      union all
      select unnest(jobs) from (
        select jobs from ready where 'ready' = any(states) and before > any(jobs) order by last desc limit most + 64) newest
      union all
      select job from scheduled where case when run_at <= clock() then 'ready' else 'scheduled' end::job_state = any(states)
      union all
      select job from key_line where 'ready' = any(states)
      union all
      select job from held where states && '{ready,scheduled}'
      union all
      select job from group_line where states && '{ready,scheduled,blocked}'
    ) placed where job < before order by job desc limit most);
end $$;

CREATE FUNCTION leafwork.cause_of(error text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  select btrim(regexp_replace(
    regexp_replace(left(split_part(error, e'\n', 1), 200), '[0-9a-f]{8}[0-9a-f-]*|[0-9]+', '#', 'g'), '[\x01-\x1f\x7f-\x9f]', ' ', 'g'))
$$;

CREATE FUNCTION leafwork.charge_rates(wanted integer, taken bigint[], margin double precision) RETURNS double precision
    LANGUAGE plpgsql
    AS $$
declare
  limits task;
  keys text[];
begin
  select * into limits from task where type = wanted;
  if limits.key_rate is not null and limits.key_concurrency is null then
    with started as (delete from key_pass where ctid = any(key_pass_rows(taken)) returning key)
    select array_agg(key) into keys from started;
  elsif limits.key_rate is not null then
    with started as (update key_pass set started = true where ctid = any(key_pass_rows(taken)) returning key)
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

CREATE FUNCTION leafwork.child_failure(parent_id bigint, first_child bigint) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return (
    select case when error like 'ChildFailed: %' then error else format(
      'ChildFailed: job %s (%s) is %s: %s', id, (select name from named_index where index = type), state, error) end
    from children(parent_id, first_child), lateral (select * from outcome where job = id offset 0) outcome
    where state <> 'succeeded'
    order by cancelled_by is not null, id limit 1);
end $$;

CREATE FUNCTION leafwork.child_json(id bigint, state leafwork.job_state, result text, type_name text, name text, error text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
  select concat(
    '[', id, ',"', state, '",', coalesce(result, 'null'), ',', coalesce(to_json(type_name), 'null'),
    case when name is not null or error is not null then
      concat(',', coalesce(to_json(name), 'null'), ',', coalesce(to_json(error), 'null')) end,
    ']')
$$;

CREATE TABLE leafwork.job (
    id bigint NOT NULL,
    root bigint NOT NULL,
    parent bigint,
    created_at timestamp with time zone NOT NULL,
    run_at timestamp with time zone NOT NULL,
    type integer NOT NULL,
    priority integer NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    strikes smallint DEFAULT 0 NOT NULL,
    has_children boolean NOT NULL,
    paused boolean NOT NULL,
    lingering boolean DEFAULT false NOT NULL,
    is_instance boolean DEFAULT false NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    args text NOT NULL,
    name text,
    max_attempts integer,
    timeout double precision,
    keep double precision,
    unique_key text,
    unique_for double precision,
    group_key text,
    turn bigint,
    limit_key text,
    on_failure leafwork.failure_policy,
    deadline double precision,
    first_due timestamp with time zone,
    trace text,
    returned bigint,
    wait integer
);
ALTER TABLE ONLY leafwork.job ALTER COLUMN args SET STORAGE EXTERNAL;

CREATE FUNCTION leafwork.children(parent_id bigint, first bigint) RETURNS SETOF leafwork.job
    LANGUAGE sql STABLE
    AS $$
  select * from job where (parent, id) >= (parent_id, first) and parent <= parent_id order by parent, id
$$;

CREATE TABLE leafwork.wait (
    instance bigint NOT NULL,
    id integer NOT NULL,
    job bigint,
    repeats boolean NOT NULL,
    takes_variables boolean NOT NULL,
    scopes integer[] NOT NULL,
    element text NOT NULL,
    headers text,
    topic text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE FUNCTION leafwork.choose_waits(wanted text, process_id text) RETURNS leafwork.wait[]
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION leafwork.claim(worker_id uuid, names text[], sizes integer[], most integer, levels integer[], marks bigint[], turns text[], margin double precision DEFAULT 0.04) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  types integer[] := claimable_indexes(names);
  plain_lease constant bigint := uuid_hash_extended(gen_random_uuid(), 0);
  plain bigint[] := '{}';
  shares text[] := '{}';
  step record; -- of next_level
  level integer := 2147483647;
  heads integer[] := array_fill(level, array[cardinality(types)]);
  passed integer := 0; -- levels
  sharing integer[]; -- positions in `types`
  n integer;
  slots integer;
  share integer;
  limits record;
  taken record;
  token bigint;
  next_due double precision;
  answer text;
begin
  if (select true from worker where id = worker_id) is null then
    return '{}';
  end if;
  if marks is null then
    next_due := promote(types);
    levels := array_fill(null::integer, array[cardinality(types)]);
    marks := levels;
    turns := coalesce(turns, levels::text[]);
  end if;
  next_due := least(next_due, answer_knocks(types));
  while most > 0 loop
    step := next_level(types, heads, level, passed > 1);
    exit when step.level is null;
    heads := step.heads;
    level := step.level;
    sharing := step.sharing;
    passed := passed + 1;
    -- Each share costs a few statements, so among many types a claim picks some, and the next picks others.
    slots := ceil(most::real / least(cardinality(sharing), 16));
    while sharing <> '{}' and most > 0 loop
      n := sharing[1];
      limits := allowance(types[n]);
      share := least(least(slots, most) * sizes[n], greatest(1000, sizes[n]), limits.room);
      taken := take_ready(types[n], level, step.floor, case when levels[n] = level then marks[n] else 0 end, turns[n], share);
      sharing := sharing[2:] || case when share > 0 and cardinality(taken.jobs) = share then array[n] end;
      if limits.contended or (share > 0 and taken.jobs = '{}' and levels[n] is distinct from level) then
        -- Another claim has locked what there is, and may leave some of it.
        next_due := least(next_due, 0.005);
      elsif share = 0 then
        types[n] := null;
      end if;
      continue when taken.jobs = '{}';
      levels[n] := level;
      marks[n] := taken.mark;
      turns[n] := taken.turn;
      most := most - ceil(cardinality(taken.jobs)::real / sizes[n]);
      if limits.room is null and not limits.rated then
        plain := plain || taken.jobs;
        token := plain_lease;
      else
        next_due := least(next_due, charge_rates(types[n], taken.jobs, margin));
        token := new_lease(worker_id, taken.jobs, types[n]);
      end if;
      shares := array_append(shares, concat(
        '[', n - 1, ',', token, ',', to_json(limits.rated), ',[', describe(taken.jobs, names, types), ']]'));
    end loop;
  end loop;
  if plain <> '{}' then
    token := new_lease(worker_id, plain, null, plain_lease);
  end if;
  answer := array_to_string(shares, ',');
  -- Locks last until the answer has been sent, so a client that stops reading a long one must be dropped.
  if octet_length(answer) > 4096 then
    perform set_config('tcp_user_timeout', '10s', true);
  end if;
  return concat(
    '{"shares":[', answer, '],"filled":', to_json(most <= 0), ',"next_due":',
    coalesce(to_json(next_due), 'null'), ',"marks":', json_build_array(levels, marks, turns), '}');
end $$;

CREATE FUNCTION leafwork.claimable_indexes(names text[]) RETURNS integer[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return array(
    select case when index <> all(array(select type from paused_type)) then index end
    from (select index from unnest(names) wanted, usable_index(wanted) offset 0) usable);
end $$;

CREATE FUNCTION leafwork.clock() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
  select statement_timestamp() + coalesce(nullif(current_setting('leafwork.clock_ahead', true), '')::interval, '0')
$$;

CREATE FUNCTION leafwork.close_waits(steps leafwork.step[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  jobs bigint[];
begin
  with closed as (
    delete from wait where ctid = any(array(
      select (select ctid from wait where (instance, id) = (s.instance, wanted)) from unnest(steps) s, unnest(closed) wanted))
    returning instance, id, job
  ), settled as (
    update incident set resolved_at = clock() where ctid = any(array(
      select (select ctid from incident
        where (instance, wait) = (closed.instance, closed.id) and resolved_at is null) from closed)))
  select array_agg(job) into jobs from closed
    where job is not null and (select true from outcome where job = closed.job) is null;
  if jobs is not null then
    perform cancel_jobs(jobs);
  end if;
end $$;

CREATE FUNCTION leafwork.complete(leases bigint[], jobs bigint[], results text[], forest leafwork.forest) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  accepted integer[];
  succeeded integer[];
  refusal text;
begin
  if forest.kinds is not null then
    perform intern(type_names(forest.kinds));
  end if;
  accepted := accept(leases, jobs);
  succeeded := accepted;
  if forest.kinds is not null then
    select * into succeeded, refusal from grow(jobs, accepted, forest);
  end if;
  perform end_jobs(array(select (jobs[n], 'succeeded', results[n], null, null)::ending from unnest(succeeded) n));
  return json_build_array(cardinality(accepted), refusal, unaccepted(jobs, accepted));
end $$;

CREATE FUNCTION leafwork.complete_by_key(jobs bigint[], given bigint[], results text, pullable text[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
begin
  perform lock_trees(jobs);
  return complete(leases_for(jobs, given, pullable), jobs, string_to_array(results, chr(30)), null) -> 2;
end $$;

CREATE FUNCTION leafwork.complete_steps(leases bigint[], jobs bigint[], reports jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  steps step[] := array(select s from jsonb_populate_recordset(null::step, reports) s);
  names constant text[] := array(select distinct o.type from unnest(steps) s, unnest(opened) o where o.type is not null);
  accepted integer[];
  listening wait[];
  busy bigint[];
  idle bigint[];
begin
  perform intern(names);
  accepted := accept(leases, jobs);
  if cardinality(accepted) < cardinality(jobs) then
    steps := array(select s from unnest(steps) s where s.instance in (select jobs[n] from unnest(accepted) n));
  end if;
  perform write_state(steps);
  listening := consume_events(steps);
  listening := listening || open_waits(steps, names);
  if listening <> '{}' then
    perform look_for_messages(array(
      select w from unnest(listening) w
        where (w.instance, w.id) not in (select instance, unnest(closed) from unnest(steps))));
  end if;
  busy := tell_callers(steps);
  perform end_jobs(array(select (instance, 'succeeded', result, null, null)::ending
    from unnest(steps) where result is not null));
  perform wake(busy);
  select array_agg(instance) filter (where has_more), array_agg(instance) filter (where not has_more) into busy, idle from (
    select instance, more is true or (select true from event where event.instance = s.instance limit 1) is true as has_more
    from unnest(steps) s where result is null offset 0) stepped;
  insert into waiting select unnest(idle), 0, 0;
  perform offer(busy, 'group');
  -- Last, since it may cancel an instance whose own step is among these, and must find that in its place.
  perform close_waits(steps);
end $$;

CREATE FUNCTION leafwork.complete_user_task(job_id bigint, variables text) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  refusal constant json := lock_user_task(job_id);
begin
  if refusal is null then
    delete from waiting where job = job_id;
    perform end_jobs(array[(job_id, 'succeeded', variables, null, null)::ending]);
  end if;
  return refusal;
end $$;

CREATE FUNCTION leafwork.consume_events(steps leafwork.step[]) RETURNS leafwork.wait[]
    LANGUAGE plpgsql
    AS $$
declare
  special event[];
  freed message_use;
begin
  with consumed as (
    delete from event where ctid = any(array(
      select seen.ctid from unnest(steps) s, lateral (
        select ctid from event
        where instance = s.instance and id <= case when s.result is null then last_event else 1::bigint << 62 end offset 0) seen
      where last_event is not null))
    returning event)
  select array_agg(event) into special from consumed where (event).message is not null or (event).kind in ('look', 'retry');
  if special is null then
    return '{}';
  end if;
  -- Where the job cannot be retried, the next step makes a new one.
  insert into event (instance, wait, kind)
  select e.instance, e.wait, 'resolved' from unnest(special) e,
    lateral (select job from wait where (instance, id) = (e.instance, e.wait) offset 0) served
  where case when e.kind = 'retry' and (select state <> 'succeeded' from outcome where job = served.job)
    then not try_retry(served.job) end;
  for freed in
    delete from message_use where ctid = any(array(
      select (select ctid from message_use where (message, process) = (e.message, process_of(e.instance)))
      from unnest(special) e
      where e.message is not null and (
        e.id in (select unnest(late_events) from unnest(steps))
        or e.id > (select last_event from unnest(steps) s where s.instance = e.instance and s.result is not null))))
    returning *
  loop
    perform plant_root('leafwork:message',
      json_build_object('topic', freed.topic, 'message', freed.message, 'process', freed.process), null);
  end loop;
  return array(
    select row(open.*)::wait from unnest(special) e,
    lateral (select * from wait where (instance, id) = (e.instance, e.wait) offset 0) open
    where e.kind = 'look' and open.topic is not null order by e.id);
end $$;

CREATE FUNCTION leafwork.count_starts(wanted integer, keys text[], period double precision, margin double precision) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
  perform knock_for(wanted, keys, until);
end $$;

CREATE FUNCTION leafwork.deadlines(lease_id bigint) RETURNS TABLE(job bigint, due_at timestamp with time zone, timeout double precision)
    LANGUAGE sql STABLE
    AS $$
  select leased.job, least(term_ends, claimed_at + seconds(allowed)),
    case when claimed_at + seconds(allowed) <= term_ends then allowed end
  from lease, members(jobs) leased, lateral (
    select nullif(coalesce(timeout, (select timeout from task where type = job.type)), 0) as allowed,
      coalesce(
        (select until from extension where (extension.lease, extension.job) = (lease_id, job.id)),
        claimed_at + (select term from worker where id = lease.worker), claimed_at) as term_ends
    from job where id = leased.job offset 0) terms
  where lease.id = lease_id
$$;

CREATE FUNCTION leafwork.declare_schedule(tree leafwork.forest, definition json) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  wanted constant schedule := json_populate_record(null::schedule, definition);
begin
  perform intern(type_names(tree.kinds));
  insert into schedule as stored (name, digest, expression, tz, overlap, catch_up, tree, next_at)
  values (wanted.name, wanted.digest, wanted.expression, wanted.tz, wanted.overlap, wanted.catch_up, tree, wanted.next_at)
  on conflict (name) do update set
    (digest, expression, tz, overlap, catch_up, tree)
      = (excluded.digest, excluded.expression, excluded.tz, excluded.overlap, excluded.catch_up, excluded.tree),
    replaced = (stored.digest || array_remove(stored.replaced, excluded.digest))[:50],
    -- A run that is overdue is still owed, unless the times themselves have changed.
    next_at = case when (stored.expression, stored.tz) = (excluded.expression, excluded.tz)
      then stored.next_at else excluded.next_at end
  where stored.digest <> excluded.digest
    and (excluded.digest <> all(stored.replaced) or not (select active from schedule_status s where s.name = wanted.name));
end $$;

CREATE FUNCTION leafwork.declare_tasks(tasks jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  declared task;
  stored task;
begin
  perform intern(array(select value ->> 'name' from jsonb_array_elements(tasks)));
  perform pg_advisory_xact_lock(hashtextextended('leafwork' || '.declare', 0));
  for declared in
    select settings.* from jsonb_array_elements(tasks),
    lateral (select index from known_type where name = value ->> 'name' and not reserved offset 0) known,
    jsonb_populate_record(null::task, value || jsonb_build_object('type', known.index)) settings
  loop
    select * into stored from task where type = declared.type;
    continue when stored is not distinct from declared;
    delete from task where type = declared.type;
    insert into task select declared.*;
    if coalesce(stored.key_concurrency, stored.key_rate) is not null then
      -- A key's limits may have risen.
      perform knock_for(declared.type, array(select distinct key from key_line where type = declared.type));
    end if;
  end loop;
end $$;

CREATE FUNCTION leafwork.delete_tree(top bigint) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  target job_status;
  doomed bigint[];
begin
  select * into target from job_status where id = top;
  if target.parent is not null then
    perform refuse('job %s is part of a tree, which is deleted only as a whole. Delete its root, job %s.', top, target.root);
  elsif target.finished_at is null then
    perform refuse('job %s is %s, and only a finished tree can be deleted. Cancel it first.', top, target.state);
  end if;
  doomed := array(select * from subtree(array[top]));
  perform free_keys(doomed, false);
  perform erase(doomed);
  return cardinality(doomed);
end $$;

CREATE FUNCTION leafwork.deliver(waits leafwork.wait[], message_key bigint, variables text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  insert into event (instance, message, wait, kind, data)
  select instance, message_key, id, 'caught', variables from unnest(waits) order by instance, id;
  update wait set topic = null where ctid = any(array(
    select (select ctid from wait where (instance, id) = (w.instance, w.id)) from unnest(waits) w where not repeats));
end $$;

CREATE FUNCTION leafwork.deploy(resources json, definitions json) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  deployment_key bigint;
  given json;
  wanted definition;
  latest definition;
  deployed definition[] := '{}';
begin
  perform intern(array(
    select distinct unnest(job_types) from json_populate_recordset(null::definition, definitions)));
  perform pg_advisory_xact_lock(hashtextextended('leafwork' || '.deploy', 0));
  deployment_key := nextval('job_id');
  insert into resource select * from json_each_text(resources) on conflict do nothing;
  for given in select json_array_elements(definitions) loop
    wanted := json_populate_record(null::definition, given);
    select * into latest from definition where (kind, id) = (wanted.kind, wanted.id) order by version desc limit 1;
    if latest.fingerprint is distinct from wanted.fingerprint then
      wanted.key := nextval('job_id');
      wanted.version := coalesce(latest.version, 0) + 1;
      wanted.deployment := deployment_key;
      wanted.deployed_at := clock();
      insert into definition select wanted.* returning * into latest;
      if wanted.kind = 'process' then
        perform open_starts(wanted, given -> 'starts');
      end if;
    end if;
    deployed := array_append(deployed, latest);
  end loop;
  insert into deployment values (deployment_key, array(select key from unnest(deployed)));
  return json_build_array(deployment_key, deployed);
end $$;

CREATE FUNCTION leafwork.describe(jobs bigint[], names text[], types integer[]) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
declare
  plain text;
  modelled bigint[];
begin
  select string_agg(concat(
      '[', id, ',', root, ',', attempts + 1, ',', (date_part('epoch', coalesce(first_due, run_at)) * 1e6)::bigint, ',',
      case when octet_length(args) <= 32768 then args else 'null' end,
      case when has_children or timeout is not null or strikes > 0 or trace is not null then concat(
        ',', strikes, ',', coalesce(to_json(timeout), 'null'), ',', coalesce(to_json(on_failure), 'null'), ',',
        case when has_children then (select page from small_family(id, names, types)) else 'null' end,
        ',', coalesce(to_json(trace), 'null')) end,
      ']'), ',') filter (where not is_instance and wait is null),
    array_agg(id) filter (where is_instance or wait is not null)
  into plain, modelled from (select * from job where id = any(jobs) order by priority desc, id) job;
  if modelled is null then
    return plain;
  end if;
  return concat_ws(',', plain, (
    select string_agg((select described from describe_for_model(job)), ',')
    from (select * from job where id = any(modelled) order by priority desc, id) job));
end $$;

CREATE FUNCTION leafwork.describe_for_model(claimed leafwork.job) RETURNS TABLE(described text)
    LANGUAGE sql STABLE
    AS $$
  select concat(
    '[', claimed.id, ',', claimed.root, ',', claimed.attempts + 1, ',',
    (date_part('epoch', coalesce(claimed.first_due, claimed.run_at)) * 1e6)::bigint, ',',
    case
      when claimed.is_instance then '{}'
      when takes_variables then case when octet_length(variables) <= 32768 then variables else 'null' end
      when octet_length(claimed.args) <= 32768 then claimed.args
      else 'null' end,
    ',', claimed.strikes, ',', coalesce(to_json(claimed.timeout), 'null'), ',null,null,',
      coalesce(to_json(claimed.trace), 'null'),
    case when takes_variables then concat(
      ',[', instance, ',', scopes[1], ',', to_json(element), ',', coalesce(headers, '{}'), ',',
        claimed.max_attempts - claimed.attempts,
      ',', coalesce(withheld, '[]'), ']') end,
    ']')
  from (select) one left join lateral (
    select * from wait
      where not claimed.is_instance and (instance, id) = (claimed.parent, claimed.wait) offset 0) served on true
  left join lateral (select * from seen_from(instance, scopes, null, 8192) where takes_variables offset 0) seen on true
$$;

CREATE FUNCTION leafwork.document_args(args json, place text) RETURNS json
    LANGUAGE plpgsql
    AS $_$
declare
  size constant integer := octet_length(args::text);
begin
  if json_typeof(args) <> 'object' then
    perform refuse_input(format('args must be a JSON object of arguments by name, not %s', json_typeof(args)), place);
  elsif size > 16777216 then
    perform refuse_input(format(
      'args of %s bytes are past the limit of %s MiB. Store the data elsewhere and pass a reference',
      size, 16777216 >> 20), place);
  elsif size > 2 * 100 and args::jsonb @? 'strict $.**{100}.**{1}' then
    perform refuse_input('args are nested deeper than the limit of 100 levels', place);
  end if;
  return coalesce(args, '{}');
end $_$;

CREATE FUNCTION leafwork.document_children(children json, place text, depth integer) RETURNS TABLE(n integer, name text, body json)
    LANGUAGE plpgsql
    AS $$
declare
  misnamed text;
begin
  if json_typeof(children) = 'array' then
    return query select c.n::integer, null, c.body from json_array_elements(children) with ordinality c (body, n);
  elsif json_typeof(children) = 'object' then
    select key into misnamed from json_object_keys(children) key
    group by key having count(*) > 1 or not is_name(to_jsonb(key)) limit 1;
    if found then
      perform refuse_input(format('a child''s name must be unique, and %s, not %s',
        expected_of('type', '""'), to_json(left(misnamed, 80))), place);
    end if;
    return query select c.n::integer, c.name, c.body from json_each(children) with ordinality c (name, body, n);
  else
    perform refuse_input('expected an array or an object', place);
  end if;
  if found and depth >= 100 then
    perform refuse_input('a tree in JSON may be nested 100 levels deep at most', left(place, 60) || '...');
  end if;
end $$;

CREATE FUNCTION leafwork.document_forest(document json) RETURNS leafwork.forest
    LANGUAGE plpgsql
    AS $_$
declare
  node record;
  n integer := 0;
  line integer[] := '{0}'; -- for each depth, the position of the parent of the nodes there
  kinds jsonb[];
  kind_of integer[];
  parents integer[];
  args text[];
  names text[];
begin
  for node in
    select *, dense_rank() over (order by fields::text collate "C") as kind, count(*) over () as total from (
      select cardinality(path) + 1 as depth, path, place, name, body -> 'args' as args, (
        select jsonb_object_agg(key, value) from json_each(case when json_typeof(body) = 'object' then body end)
        where key not in ('args', 'children')) as fields
      from document_nodes(document) offset 0) parts
    order by path
  loop
    n := n + 1;
    if node.total > 2000000 then
      perform refuse_input('a tree is limited to 2000000 jobs. Enqueue it in parts', '$');
    elsif n = 1 then
      kinds := array_fill(null::jsonb, array[node.total::integer]);
    end if;
    if kinds[node.kind] is null then
      kinds[node.kind] := document_kind(node.fields, node.place);
    end if;
    kind_of[n] := node.kind;
    parents[n] := line[node.depth];
    line[node.depth + 1] := n;
    args[n] := document_args(node.args, node.place);
    names[n] := node.name;
  end loop;
  return (to_json(array_remove(kinds, null)), kind_of, parents, array_fill(1, array[n]), args, to_json(names));
end $_$;

CREATE FUNCTION leafwork.document_kind(fields jsonb, place text) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
declare
  options constant text[] := array[
    'priority', 'max_attempts', 'timeout', 'keep', 'delay', 'run_at', 'unique', 'unique_for', 'on_duplicate',
    'group', 'tenant', 'limit_key', 'on_failure', 'deadline'];
  field text;
  value jsonb;
begin
  if fields -> 'type' is null then
    perform refuse_input('expected an object with a "type"', place);
  end if;
  for field, value in select * from jsonb_each(fields) loop
    if field <> 'type' and field <> all(options) then
      perform refuse_input(format(
        'a job has no option %L. The choices are %s', left(field, 80), array_to_string(options, ', ')), place);
    elsif expected_of(field, value) is not null then
      perform refuse_input(format(
        '%s must be %s, not %s', field, expected_of(field, value), left(value::text, 80)), place);
    end if;
  end loop;
  if fields ->> 'delay' is not null and fields ->> 'run_at' is not null then
    perform refuse_input('give either delay or run_at, not both', place);
  end if;
  return fields - '{unique,group,deadline}'::text[] || jsonb_build_object(
    'unique_key', fields -> 'unique', 'group_key', fields -> 'group',
    -- Stored as 0, which unlike "not given" overrides the task's timeout.
    'timeout', case when fields -> 'timeout' = 'null' then '0' else fields -> 'timeout' end,
    case when jsonb_typeof(fields -> 'deadline') = 'string' then 'deadline_at' else 'deadline' end, fields -> 'deadline');
end $$;

CREATE FUNCTION leafwork.document_nodes(document json) RETURNS TABLE(path integer[], place text, name text, body json)
    LANGUAGE sql
    AS $_$
  with recursive node (path, place, name, body) as (
    select '{}'::integer[], '$', null, document
    union all
    select path || n, place || '.children' || coalesce('.' || child.name, '[' || n - 1 || ']'), child.name, child.body
    from node, document_children(node.body -> 'children', place || '.children', cardinality(path)) child
    where json_typeof(node.body -> 'children') <> 'null')
  select * from node limit 2000000 + 1
$_$;

CREATE FUNCTION leafwork.due_time(kind leafwork.kind, otherwise timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
  select coalesce(kind.run_at, case when kind.delay is not null then clock() + seconds(kind.delay) end, otherwise)
$$;

CREATE FUNCTION leafwork.duplicate(node integer, fatal boolean, kind leafwork.kind, existing bigint) RETURNS leafwork.refusal
    LANGUAGE sql IMMUTABLE
    AS $$
  select node, fatal, 'DuplicateJob', case when fatal then format(
    '%L with unique key %L %s, so nothing was inserted.', kind.type, kind.unique_key,
    coalesce('is already held by job ' || existing, 'occurs twice')) end, existing
$$;

CREATE FUNCTION leafwork.duration_bounds() RETURNS double precision[]
    LANGUAGE sql IMMUTABLE
    AS $$
  select '{0,0.005,0.01,0.025,0.05,0.1,0.25,0.5,1,2.5,5,10,30,60,300,900,3600}'::double precision[]
$$;

CREATE FUNCTION leafwork.element_key(instance_id bigint, token integer) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    AS $$
  select token::numeric * (1::bigint << 40) + instance_id
$$;

CREATE FUNCTION leafwork.end_jobs(endings leafwork.ending[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  successes record;
  parents bigint[];
  failing bigint[];
  settled bigint[];
  aborted bigint[];
begin
  while cardinality(endings) > 0 loop
    successes := record_outcomes(endings, 'succeeded');
    parents := successes.parents;
    failing := '{}';
    if cardinality(successes.jobs) is distinct from cardinality(endings) then
      failing := (record_outcomes(endings, 'dead')).parents || (record_outcomes(endings, 'cancelled')).parents;
    end if;
    exit when parents = '{}' and failing = '{}';

    -- Every one of these rows exists. An upsert is the one join that no statistics can turn into a scan.
    with counted as (
      insert into waiting
      select parent, count(*), sum(failed)
      from (select unnest(parents), 0 union all select unnest(failing), 1) child (parent, failed) group by parent
      on conflict (job) do update
      set pending = waiting.pending - excluded.pending, failed = waiting.failed + excluded.failed
      returning *)
    select array_agg(job) filter (where pending = 0),
      array_agg(job) filter (where pending > 0 and failed > 0 and (select on_failure from job where id = counted.job) = 'abort')
    into settled, aborted from counted;
    if aborted is not null then
      perform cancel_below(aborted, 'Cancelled: another child of job %s failed');
    end if;
    exit when settled is null and aborted is null;
    endings := settle(settled || aborted);
  end loop;
end $$;

CREATE FUNCTION leafwork.enforce_deadlines() RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  late bigint[] := array(select job from waiting where deadline <= clock() order by deadline limit 500);
begin
  if late <> '{}' then
    late := array(select unnest(late) except select json_array_elements_text(locked_jobs(late))::bigint);
    late := array(select id from unnest(late) id where (select deadline <= clock() from waiting where job = id));
    perform cancel_below(late, 'Cancelled: the deadline of job %s passed');
    perform end_jobs(settle(late));
  end if;
  return json_build_array(cardinality(late), date_part('epoch', (select min(deadline) from waiting) - clock()));
end $$;

CREATE FUNCTION leafwork.enqueue(type text, args json, options json DEFAULT NULL::json) RETURNS bigint
    LANGUAGE sql
    AS $$
  select "leafwork".enqueue(type, args::text, options::text)
$$;

CREATE FUNCTION leafwork.enqueue(type text, args jsonb, options jsonb DEFAULT NULL::jsonb) RETURNS bigint
    LANGUAGE sql
    AS $$
  select "leafwork".enqueue(type, args::text, options::text)
$$;

CREATE FUNCTION leafwork.enqueue(type text, args text DEFAULT NULL::text, options text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
begin
  if json_typeof(options::json) <> 'object' then
    perform refuse_input(format('options must be a JSON object, not %s', json_typeof(options::json)), '$');
  elsif options::jsonb ?| '{type,args,children}' then
    perform refuse_input('type, args and children are not options. Use enqueue_tree for a whole document', '$');
  end if;
  return enqueue_tree((
    select json_object_agg(key, value)::text from (
      select * from json_each(options::json)
      union all values ('type', to_json(type)), ('args', coalesce(args, '{}')::json)) field));
end $_$;

CREATE FUNCTION leafwork.enqueue_forest(forest leafwork.forest, host bigint, may_intern boolean) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  unknown constant text[] := unknown_names(type_names(forest.kinds));
  planted record;
  added integer;
begin
  if unknown <> '{}' then
    -- Under a stricter isolation level, a row that another connection adds now would not be seen.
    if not may_intern and current_setting('transaction_isolation') = 'read committed' then
      return json_build_object('unknown', unknown);
    end if;
    perform intern(unknown);
  end if;
  if host is not null then
    perform lock_trees(array[host]);
    -- The lock makes a snapshot that is older than the host's waking fail instead of lie.
    perform from waiting where job = host and pending > 0 for no key update;
    if not found then
      return json_build_object('refusals', array[(1, true, 'ParentNotFound', format(
        'job %s %s, so nothing was inserted. Only a job that still waits for a child can take another.', host,
        coalesce((select 'is ' || state from job_status where id = host), 'does not exist')), null)::refusal]);
    end if;
  end if;
  planted := plant(forest, array[host], null, false, clock());
  if host is not null then
    select count(id) into added from unnest(planted.ids, forest.parents) node (id, parent) where parent < 0;
    update waiting set pending = pending + added where job = host;
  end if;
  return json_build_object('ids', planted.ids, 'refusals', planted.refusals);
end $$;

CREATE FUNCTION leafwork.enqueue_lone(type_name text, args text, level integer, tenant text, max_attempts integer, timeout double precision, keep double precision, trace text) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  now constant timestamptz := clock();
  wanted integer;
  id bigint;
begin
  select index, coalesce(level, (select priority from task where type = index), 0) into wanted, level
  from (select index from usable_index(type_name) offset 0) usable;
  if wanted is not null then
    id := nextval('job_id');
    insert into job (
      id, root, created_at, run_at, type, priority, has_children, paused, tenant, args, max_attempts, timeout, keep, trace)
    values (id, id, now, now, wanted, level, false, false, tenant, args, max_attempts, timeout, keep, trace);
    insert into ready values (wanted, level, id, tenant, array[id]);
    perform ring();
  end if;
  return id;
end $$;

CREATE FUNCTION leafwork.enqueue_tree(tree json) RETURNS bigint
    LANGUAGE sql
    AS $$
  select "leafwork".enqueue_tree(tree::text)
$$;

CREATE FUNCTION leafwork.enqueue_tree(tree jsonb) RETURNS bigint
    LANGUAGE sql
    AS $$
  select "leafwork".enqueue_tree(tree::text)
$$;

CREATE FUNCTION leafwork.enqueue_tree(tree text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
declare
  document json;
  lone bigint;
  planned forest;
  answer json;
  refused refusal;
begin
  if octet_length(tree) > 268435456 then
    perform refuse_input(format('a tree is limited to %s MiB. Enqueue it in parts', 268435456 >> 20), '$');
  end if;
  document := tree::json;
  if (select every(key in ('type', 'args')) from json_object_keys(
    case when json_typeof(document -> 'type') = 'string' then document end) key)
  then
    lone := enqueue_lone(document ->> 'type', document_args(document -> 'args', '$')::text, null, '', null, null, null, null);
    if lone is not null then
      return lone;
    end if;
  end if;
  planned := document_forest(document);
  -- A new name stays locked until the caller commits, and there is no second connection here to intern it
  -- on. Transactions that bring new names take turns instead, so no two can each hold one that the other needs.
  if unknown_names(type_names(planned.kinds)) <> '{}' then
    perform pg_advisory_xact_lock(hashtextextended('leafwork' || '.new_names', 0));
  end if;
  answer := enqueue_forest(planned, null, true);
  select * into refused from json_populate_recordset(null::refusal, answer -> 'refusals') order by fatal desc, node limit 1;
  if refused.fatal then
    raise exception using message = refused.message, errcode = case refused.error
      when 'DuplicateJob' then 'unique_violation' else 'object_not_in_prerequisite_state' end;
  end if;
  return coalesce((answer -> 'ids' ->> 0)::bigint, refused.existing);
end $_$;

CREATE FUNCTION leafwork.erase(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  parents bigint[];
  instances bigint[];
begin
  with erased as (delete from job where id = any(jobs) returning id, has_children, is_instance)
  select array_agg(id), array_agg(id) filter (where is_instance) into parents, instances from erased where has_children;
  if instances is not null then
    perform erase_instances(instances);
  end if;
  delete from outcome where job = any(jobs);
  delete from failure where job = any(jobs);
  delete from watched where job = any(jobs);
  delete from progress where job = any(jobs);
  insert into expiry (expires_at, jobs)
  select '-infinity', array_agg(id)
  from (select id, row_number() over () / 2000 as chunk from job where parent = any(parents)) child group by chunk;
end $$;

CREATE FUNCTION leafwork.erase_instances(instances bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  delete from instance where id = any(instances);
  delete from variable where instance = any(instances);
  delete from shared_value where instance = any(instances);
  delete from event where instance = any(instances);
  delete from trail where instance = any(instances);
  delete from incident where instance = any(instances);
  delete from user_task where instance = any(instances);
end $$;

CREATE FUNCTION leafwork.examine() RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET jit TO 'off'
    AS $$
  select json_build_object(
    'server', current_setting('server_version'),
    'revision', (select revision from version),
    'unsafe_settings', array(
      select name from unnest('{fsync,synchronous_commit,full_page_writes,autovacuum}'::text[]) name
      where current_setting(name) = 'off'),
    'unserved', array(
      select json_build_array(known_type.name, count(*)) from placement join job on id = job join known_type on index = type
      where place in ('ready', 'scheduled', 'key_line', 'group_line') and run_at <= clock()
        and not exists (select from worker where known_type.name = any(types) and seen_at + lease > clock())
      group by known_type.name order by known_type.name),
    'paused_types', array(select name from paused_type join known_type on index = type order by name),
    'snapshots', array(
      select json_build_array(holder, date_part('epoch', clock() - since)::bigint, behind) from (
        select format('process %s (%s, %s)', pid, coalesce(nullif(application_name, ''), usename), state), xact_start,
          greatest(age(backend_xmin), age(backend_xid))
        from pg_stat_activity
        where (datname = current_database() or backend_type = 'walsender') and backend_type is distinct from 'autovacuum worker'
        union all select format('prepared transaction %L', gid), prepared, age(transaction) from pg_prepared_xacts
        union all select format('replication slot %L', slot_name), null, age(xmin) from pg_replication_slots
      ) held (holder, since, behind)
      where behind > 100000 or (behind is not null and since < clock() - interval '5 minutes')),
    'bloated', array(
      select json_build_array(relname, n_dead_tup) from pg_stat_user_tables
      where schemaname = 'leafwork' and n_dead_tup > greatest(100000, n_live_tup) order by n_dead_tup desc),
    'long_running', array(
      select json_build_array(leased.job, named.name, date_part('epoch', clock() - claimed_at)::bigint, worker.name)
      from lease cross join members(jobs) leased join job on job.id = leased.job
      left join named_index named on index = type left join worker on worker.id = lease.worker
      where claimed_at < clock() - interval '1 hour' order by claimed_at limit 10),
    'broken', broken_invariants())
$$;

CREATE FUNCTION leafwork.expected_of(field text, value jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  select case
    when value = 'null' and field not in ('type', 'priority', 'max_attempts', 'keep', 'on_duplicate') then null
    when field in ('type', 'unique', 'group', 'tenant', 'limit_key') and not is_name(value)
      then 'text of 1 to 255 characters, none of them a control character'
    when field = 'priority' and (value::text ~ '\.' or not is_between(value, -1000000, 1000000))
      then 'a whole number from -1000000 to 1000000'
    when field = 'max_attempts' and (value::text ~ '\.' or not is_between(value, 1, 1e9))
      then 'a whole number from 1 to 1000000000'
    when field in ('keep', 'delay', 'unique_for') and not is_between(value, 0, 3153600000)
      then 'a number of seconds, from 0 to 100 years'
    when field = 'timeout' and (value = '0' or not is_between(value, 0, 3153600000))
      then 'a number of seconds, above 0 and up to 100 years, or null for no limit'
    when field = 'run_at' and not is_time(value)
      then 'a time with its zone, such as "2030-01-31T09:00:00Z"'
    when field = 'deadline' and not (is_time(value) or is_between(value, 0, 3153600000))
      then 'a number of seconds, from 0 to 100 years, or a time with its zone'
    when field = 'on_duplicate' and value not in ('"ignore"', '"replace"', '"error"', '"skip"')
      then '"ignore", "replace", "error" or "skip"'
    when field = 'on_failure' and value not in ('"collect"', '"fail"', '"abort"')
      then '"collect", "fail" or "abort"'
  end
$$;

CREATE FUNCTION leafwork.expire(lease_id bigint) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  late bigint[] := array(select job from deadlines(lease_id) where due_at <= clock());
  is_lenient constant boolean := (select lenient from worker where id = (select worker from lease where id = lease_id));
  timeouts double precision[];
  accepted integer[];
begin
  perform lock_trees(late);
  perform from lease where id = lease_id for no key update;
  -- A report or an extension may have come first.
  select array_agg(job), array_agg(timeout) into late, timeouts
  from deadlines(lease_id) where due_at <= clock() and job = any(late);
  if late is not null then
    accepted := accept(array_fill(lease_id, array[cardinality(late)]), late);
    perform spend_attempts(array(select late[n] from unnest(accepted) n), to_json(array(
      select json_build_object('delay', case when timeouts[n] is null then 0 else backoff(late[n]) end, 'error', coalesce(
        'TimeoutError: the job ran past its timeout of ' || timeouts[n] || ' seconds',
        case when is_lenient is not true then 'LeaseExpired: its worker neither reported it nor extended its lease in time' end))
      from unnest(accepted) n)));
  end if;
  update lease set review_at = coalesce((select min(due_at) from deadlines(lease_id)), clock()) where id = lease_id;
  return coalesce(cardinality(accepted), 0);
end $$;

CREATE FUNCTION leafwork.extend(leases bigint[], jobs bigint[], terms double precision[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  held integer[];
begin
  perform from lease where id = any(leases) order by id for no key update;
  held := array(
    select n from generate_subscripts(jobs, 1) n
    where (select extend.jobs[n] <@ lease.jobs and review_at is not null from lease where id = leases[n])
      and (select true from revoked where (lease, job) = (leases[n], jobs[n])) is null);
  insert into extension
  select leases[n], jobs[n], clock() + coalesce(
    seconds(terms[n]), (select term from worker where id = (select worker from lease where id = leases[n])), '0')
  from unnest(held) n
  on conflict (lease, job) do update set until = excluded.until;
  -- An extension may also bring a deadline forward.
  update lease set review_at = least(review_at, (select min(until) from extension where extension.lease = lease.id))
  where id = any(array(select leases[n] from unnest(held) n));
  perform renew_workers(array(select worker from lease where id = any(leases)));
  return unaccepted(jobs, held);
end $$;

CREATE FUNCTION leafwork.fail(leases bigint[], jobs bigint[], failures json) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  details constant json[] := array(select json_array_elements(failures));
  accepted constant integer[] := accept(leases, jobs);
begin
  perform spend_attempts(
    array(select jobs[n] from unnest(accepted) n), to_json(array(select details[n] from unnest(accepted) n)));
end $$;

CREATE FUNCTION leafwork.fail_by_key(job_id bigint, given bigint, error text, retries integer, delay double precision, pullable text[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
begin
  perform lock_trees(array[job_id]);
  if accept(leases_for(array[job_id], array[given], pullable), array[job_id]) = '{}' then
    return 'false';
  end if;
  update job set max_attempts = attempts + 1 + retries where id = job_id and retries > 0;
  perform spend_attempts(
    array[job_id], json_build_array(json_build_object('error', error, 'delay', case when retries > 0 then delay end)));
  return 'true';
end $$;

CREATE FUNCTION leafwork.fail_pulled(leases bigint[], jobs bigint[], failures json, backs_off boolean[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  details constant jsonb[] := array(select jsonb_array_elements(failures::jsonb));
  accepted constant integer[] := accept(leases, jobs);
begin
  perform spend_attempts(array(select jobs[n] from unnest(accepted) n), to_json(array(
    select details[n] || case when backs_off[n] then jsonb_build_object('delay', backoff(jobs[n])) else '{}' end
    from unnest(accepted) n)));
  return unaccepted(jobs, accepted);
end $$;

CREATE FUNCTION leafwork.failed_below(tops bigint[], swept_only boolean) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return array(
    with recursive below as (
      select id, has_children, returned, false as failed from job where id = any(tops)
      union all
      select child.* from below, lateral (
        select id, has_children, returned, finished_at is not null from job_status
        where parent = below.id and id + 0 >= coalesce(below.returned, 0) and state not in ('running', 'succeeded')
          and (cancelled_by is not null or not swept_only) and (wait is null or finished_at is null or may_run_again(id))
        offset 0) child
      where below.has_children and not (below.failed and below.id in (select unnest(tops))))
    select id from below where failed);
end $$;

CREATE FUNCTION leafwork.fallen_ancestors(target bigint) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  below bigint := target;
  above job_status;
  fallen bigint[] := '{}';
begin
  loop
    select * into above from job_status where id = (select parent from job where id = below and wait is null);
    exit when not found;
    if above.state in ('running', 'succeeded') or below < above.returned
      or (above.state = 'cancelled' and above.cancelled_by is null)
    then
      perform refuse('job %s cannot be retried, because its ancestor, job %s.', target, above.id || case
        when above.state = 'running' then ', is running'
        when above.state = 'cancelled' then ', was cancelled. Retry that one'
        when above.state = 'succeeded' then ', has succeeded'
        else ', has run and returned a tree' end);
    end if;
    exit when above.finished_at is null;
    fallen := array_append(fallen, above.id);
    below := above.id;
  end loop;
  return fallen;
end $$;

CREATE FUNCTION leafwork.find_definition(wanted_kind text, wanted_id text, wanted_version integer, tag text, deployed_in bigint, before bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select to_json(definition) from definition
    where (kind, id) = (wanted_kind, wanted_id) and (wanted_version is null or version + 0 = wanted_version)
      and (tag is null or version_tag = tag) and (before is null or key + 0 < before)
      and (deployed_in is null or key + 0 = any((select definitions from deployment where key = deployed_in)::bigint[]))
    order by version desc limit 1);
end $$;

CREATE FUNCTION leafwork.find_jobs(filter json, before bigint, most integer) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  wanted record;
  wanted_type integer;
  window_size integer;
  candidates bigint[];
  jobs json[];
  last_found bigint;
begin
  select * into wanted from json_to_record(filter)
    f (type text, states job_state[], tenant text, error text, cause text, args text, roots boolean);
  wanted_type := coalesce((select index from known_type where name = wanted.type), -1);
  window_size := case when coalesce(wanted.args, wanted.cause) is null then 10000 else 2500 end;
  candidates := candidates(wanted.states, before, window_size);
  select coalesce(array_agg(summary), '{}'), min(id) into jobs, last_found from (
    select id, json_build_object(
      'id', id, 'type', (select name from named_index where index = type), 'state', state,
      'paused', paused and finished_at is null, 'parent_id', parent, 'root_id', root, 'tenant', nullif(tenant, ''),
      'created_at', created_at, 'finished_at', finished_at, 'error', error) as summary
    from job_status
    where id = any(candidates) and (wanted.type is null or type = wanted_type)
      and (wanted.tenant is null or tenant = wanted.tenant) and (wanted.roots is not true or parent is null)
      and (wanted.args is null or strpos(args, wanted.args) > 0)
      and (wanted.states is null or state = any(wanted.states)) and (wanted.error is null or strpos(error, wanted.error) > 0)
      and (wanted.cause is null or cause_of(error) = wanted.cause)
    order by id desc limit most) hit;
  return json_build_object('jobs', jobs, 'next', case
    when cardinality(jobs) = most then last_found
    when cardinality(candidates) = window_size then candidates[window_size] end);
end $$;

CREATE FUNCTION leafwork.find_lost_leases() RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  update worker set missed_at = clock() where id = any(array(
    select id from worker where missed_at is null and seen_at + lease / 2 < clock() for update skip locked));
  delete from worker where id = any(array(
    select id from worker where missed_at + lease / 3 < clock() and (term is null or id not in (select held.worker from lease held))
    for update skip locked));
  return to_json(array(
    select id from lease where review_at <= clock() or (select true from worker where id = lease.worker) is null));
end $$;

CREATE FUNCTION leafwork.forget_old_figures(most integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  forgotten integer;
begin
  delete from activity where ctid = any(array(
    select old.ctid from activity_span, lateral (
      select ctid from activity where span = activity_span.span and at < clock() - kept - seconds(2 * span) limit most) old));
  delete from extension where ctid = any(array(
    select ctid from extension where (select true from lease where id = extension.lease) is null for update skip locked));
  -- A day longer than a tree is kept by default.
  delete from stint where ctid = any(array(
    select ctid from stint where ended_at < clock() - interval '2 days' order by ended_at limit most));
  get diagnostics forgotten = row_count;
  return forgotten = most;
end $$;

CREATE FUNCTION leafwork.forget_old_starts(wanted integer, keys text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  delete from rate_use where ctid = any(array(
    select lapsed.ctid from unnest(keys) k, lateral (
      select ctid from rate_use where (type, key) = (wanted, k) and expires_at <= (select clock()) offset 0) lapsed));
end $$;

CREATE FUNCTION leafwork.free_groups(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  keys text[];
begin
  with freed as (
    delete from group_head where ctid = any(array(
      select (select ctid from group_head where key = group_key and job = id)
      from job where id = any(jobs) and group_key is not null))
    returning key)
  select array_agg(key) into keys from freed;
  -- It knocks even where the line looks empty, since somebody may be joining it.
  if keys is not null then
    perform knock_for(-1, keys);
    perform ring();
  end if;
end $$;

CREATE FUNCTION leafwork.free_keys(jobs bigint[], succeeded boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  kept unique_key[];
begin
  with freed as (
    delete from unique_key where ctid = any(array(
      select (select ctid from unique_key where type = job.type and key = job.unique_key and job = job.id)
      from job where id = any(jobs))))
  select array_agg((type, unique_key, id, clock() + seconds(unique_for))::unique_key) into kept
  from job where succeeded and id = any(jobs) and unique_for > 0;
  if kept is not null then
    insert into unique_key select * from unnest(kept);
  end if;
end $$;

CREATE FUNCTION leafwork.free_passes(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  line record;
begin
  for line in
    with freed as (delete from key_pass where ctid = any(key_pass_rows(jobs)) returning type, key)
    select type, array_agg(distinct key) as keys from freed group by type
  loop
    perform knock_for(line.type, line.keys);
    perform ring();
  end loop;
end $$;

CREATE FUNCTION leafwork.group_line_rows(jobs bigint[]) RETURNS tid[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return array(
    select (select ctid from group_line where (key, turn) = (group_key, coalesce(job.turn, id)))
    from job where id = any(jobs) and group_key is not null);
end $$;

CREATE FUNCTION leafwork.grow(jobs bigint[], INOUT accepted integer[], forest leafwork.forest, OUT refusal text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  owners constant integer[] := forest.owners;
  planted record;
  place integer;
  tree bigint;
  returning_jobs integer[] := '{}';
  refused integer[];
  errors json;
begin
  -- A job that is ending hands its unique key over first, so that it can enqueue its own successor.
  perform free_keys(array(
    select id from job where unique_key is not null and unique_for is null and id = any(array(
      select jobs[n] from (
        select unnest(accepted) intersect select unnest(owners)
        except select owner from unnest(owners, forest.parents) node (owner, parent) where parent < 0) sender (n)))
  ), false);
  planted := plant(forest, jobs, accepted, true, clock());
  for place, tree in
    select owner, id from unnest(owners, forest.parents, planted.ids) node (owner, parent, id)
    where parent < 0 and id is not null
  loop
    update job set returned = tree, has_children = true, on_failure = 'fail', deadline = null, attempts = attempts + 1
    where id = jobs[place];
    insert into waiting values (jobs[place], 1, 0);
    returning_jobs := array_append(returning_jobs, place);
  end loop;
  perform free_groups(array(select jobs[n] from unnest(returning_jobs) n));
  select array_agg(owners[node]), json_agg(json_build_object('error', error || ': ' || message))
  into refused, errors
  from unnest(planted.refusals) where fatal and owners[node] = any(accepted);
  if refused is not null then
    perform spend_attempts(array(select jobs[n] from unnest(refused) n), errors);
    refusal := errors -> 0 ->> 'error';
  end if;
  accepted := array(select unnest(accepted) except select unnest(returning_jobs || refused));
end $$;

CREATE FUNCTION leafwork.hand_down(own anyarray, parents integer[], owners integer[], hosted anyarray) RETURNS anyarray
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
  if 0 <> any(parents) and (array_remove(own, null) <> '{}' or array_remove(hosted, null) <> '{}') then
    for node in 1 .. cardinality(own) loop
      if own[node] is null then
        own[node] := case when parents[node] < 0 then hosted[owners[node]] else own[parents[node]] end;
      end if;
    end loop;
  end if;
  return own;
end $$;

CREATE FUNCTION leafwork.has_work(names text[], horizon double precision) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  types constant integer[] := usable_indexes(names);
  soon constant timestamptz := clock() + seconds(horizon);
begin
  if exists (
    select from unnest(types) wanted where is_open(wanted, soon) and (
      (select true from ready where type = wanted limit 1)
      or (select true from scheduled where type = wanted and run_at <= soon limit 1)
      or ((select true from key_line where type = wanted limit 1) and (
        select true from knock, unnest(keys) k where type = wanted and due <= soon
        and (select true from key_line where (type, key) = (wanted, k) limit 1) limit 1)))
  ) or exists (
    select from knock where type = -1 and due <= soon
  ) or exists (
    select from lease, members(jobs) leased
    where (select type = any(types) from job where id = leased.job)
  ) then
    return true;
  elsif not exists (select from waiting) and not exists (select from group_line) then
    return false;
  end if;
  return exists (
    with recursive awaited (id, active) as (
      select job, false from waiting where (select type = any(types) and not paused from job where id = waiting.job)
      union
      select job, false from group_line where (select type = any(types) and not paused from job where id = group_line.job)
      union
      select needed.* from awaited, lateral (
        select id, state = 'running' or (
          state in ('ready', 'scheduled') and run_at <= soon and not paused and is_open(type, soon)
          -- Any worker takes steps, and must not stay for an instance's task that nobody serves.
          and (wait is null or
            exists (select from worker where (select name from named_index where index = type) = any(worker.types))) and (
            select key_rate > spent from task, rate_spent(task.type, limit_key, soon) where task.type = job_status.type
          ) is not false)
        from job_status where finished_at is null and id = any(
          array(select id from job where parent = awaited.id)
          || (select (select job from group_head where key = group_key) from job where id = awaited.id))
        offset 0) needed)
    select from awaited where active or (select deadline from waiting where job = awaited.id) <= soon
  );
end $$;

CREATE FUNCTION leafwork.heartbeat(worker_id uuid, worker_name text, type_names text[], digests text[], slots integer, lease_seconds double precision) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION leafwork.id_set(ids bigint[]) RETURNS int8multirange
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
  return (select coalesce(range_agg(only_job(id)), '{}') from unnest(ids) id);
end $$;

CREATE FUNCTION leafwork.intern(names text[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  unknown text[];
begin
  -- A second round is needed only where a row that was added by hand sits on the index just drawn.
  loop
    unknown := unknown_names(names);
    exit when unknown = '{}';
    insert into job_type (name) select name from unnest(unknown) name order by name collate "C"
    on conflict do nothing;
  end loop;
end $$;

CREATE FUNCTION leafwork.intern_one(wanted text) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  perform intern(array[wanted]);
  return (select index from known_type where name = wanted);
end $$;

CREATE FUNCTION leafwork.is_between(value jsonb, low numeric, high numeric) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  select case when jsonb_typeof(value) = 'number' then value::numeric between low and high else false end
$$;

CREATE FUNCTION leafwork.is_name(value jsonb) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  select jsonb_typeof(value) = 'string' and length(value #>> '{}') between 1 and 255
    and value #>> '{}' !~ '[\x01-\x1f\x7f-\x9f]'
$$;

CREATE FUNCTION leafwork.is_open(wanted integer, soon timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return (select true from paused_type where type = wanted) is null
    and (select rate > spent from task, rate_spent(wanted, '', soon) where type = wanted) is not false;
end $$;

CREATE FUNCTION leafwork.is_time(value jsonb) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $_$
  select value::text ~* '^"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)"$'
$_$;

CREATE FUNCTION leafwork.join_group_lines(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  keys text[];
begin
  with joined as (
    insert into group_line select group_key, coalesce(turn, id), id from job where id = any(jobs) returning key, turn)
  select array(select key from joined group by key order by min(turn)) into keys;
  perform knock_for(-1, keys);
end $$;

CREATE FUNCTION leafwork.join_key_lines(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  line record;
begin
  for line in
    with joined as (insert into key_line select type, limit_key, -priority, id from job where id = any(jobs) returning *)
    select type, array_agg(key order by first) as keys
    from (select type, key, min(job) as first from joined group by type, key) joiner group by type
  loop
    perform knock_for(line.type, line.keys);
  end loop;
end $$;

CREATE FUNCTION leafwork.key_pass_rows(jobs bigint[]) RETURNS tid[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return array(
    select (select ctid from key_pass where (type, key, job) = (job.type, limit_key, id))
    from job where id = any(jobs) and limit_key is not null);
end $$;

CREATE FUNCTION leafwork.knock_for(gate integer, keys text[], due timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  for place in 1 .. coalesce(cardinality(keys), 0) by 500 loop
    insert into knock (type, due, size, keys)
    values (gate, due, least(500, cardinality(keys) - place + 1), array(select keys[n] from generate_series(
      place, least(place + 499, cardinality(keys))) n));
  end loop;
end $$;

CREATE FUNCTION leafwork.lay_to_rest(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  erased constant bigint[] := array(select unnest(jobs) except select id from job where id = any(jobs));
  holder record;
begin
  update job set lingering = false where id = any(jobs);
  if erased <> '{}' then
    -- Their keys went with their rows, so the whole tables are searched.
    for holder in
      with heads as (delete from group_head where job = any(erased) returning -1 as type, key),
      passes as (delete from key_pass where job = any(erased) returning type, key)
      select type, array_agg(key) as keys from (table heads union all table passes) freed group by type
    loop
      perform knock_for(holder.type, holder.keys);
      perform ring();
    end loop;
  end if;
  perform free_groups(jobs);
  perform unhold(jobs);
end $$;

CREATE FUNCTION leafwork.leases_for(jobs bigint[], given bigint[], pullable text[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  leases bigint[] := '{}';
  holding bigint;
begin
  for n in 1 .. cardinality(jobs) loop
    holding := coalesce(given[n], pulled_lease(jobs[n]));
    if holding is null and exists (
      select from waits_of(array[jobs[n]]), lateral (select type from job where id = jobs[n] offset 0) served
      where takes_variables and type not in (select index from (select 0, ''::text where false union all select 0, 'leafwork:process' union all select 1, 'leafwork:timer' union all select 2, 'leafwork:signal' union all select 3, 'leafwork:decision' union all select 4, 'io.camunda.zeebe:userTask' union all select 5, 'io.camunda:http-json:1' union all select 6, 'leafwork:python' union all select 7, 'leafwork:javascript' union all select 8, 'leafwork:message') reserved (index, name) where name <> all(pullable))
    ) then
      -- A claim may have taken it since the first look.
      holding := case when recall(array[jobs[n]]) = '{}' then pulled_lease(jobs[n])
        else new_lease(gen_random_uuid(), array[jobs[n]], null) end;
    end if;
    leases := array_append(leases, case when given[n] is null and needs_token(holding) then 0 else coalesce(holding, 0) end);
  end loop;
  return leases;
end $$;

CREATE FUNCTION leafwork.leave_key_lines(jobs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  leavers bigint[];
begin
  with gone as (
    delete from key_line where ctid = any(array(
      select (select ctid from key_line where (type, key, rank, job) = (job.type, limit_key, -priority, id))
      from job where id = any(jobs) and limit_key is not null))
    returning job)
  select array(select job from gone) into leavers;
  return leavers;
end $$;

CREATE FUNCTION leafwork.live_jobs(jobs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return array(select id from job where id = any(jobs) and (select true from outcome where job = id) is null);
end $$;

CREATE FUNCTION leafwork.live_state(job_id bigint) RETURNS leafwork.job_state
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (select state from job_status where id = job_id);
end $$;

CREATE FUNCTION leafwork.load_args(job_id bigint, names text[]) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return coalesce(
    (select variables from waits_of(array[job_id]), seen_from(instance, scopes, names, 1 << 30) where takes_variables),
    (select args from job where id = job_id));
end $$;

CREATE FUNCTION leafwork.load_children(job_id bigint, after bigint) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select concat('[[', string_agg(child_json(id, state, result, case when same_type is not true then
        coalesce((select name from named_index where index = type), '') end, name, error), ',') filter (where fits),
      '],', to_json((count(*) = 10000 or not bool_and(fits)) is true), ']')
    from (
      select *, type = lag(type) over so_far as same_type,
        sum(coalesce(octet_length(result), octet_length(error), 0)) over so_far <= 64 << 20 as fits
      from (select id, type, name from children(job_id, after + 1) limit 10000) child,
      lateral (select state, result, error from outcome where job = child.id offset 0) outcome
      window so_far as (order by id rows unbounded preceding)
    ) child);
end $$;

CREATE FUNCTION leafwork.load_frames(instance_id bigint, token integer, most integer) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select to_json(array(
    select json_build_array(id, body, tokens) from frame
    where instance = instance_id and id > coalesce(token, 0) and body = coalesce(token, body) order by id limit most))
$$;

CREATE FUNCTION leafwork.load_instances(jobs bigint[]) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return concat('[', to_json(clock()), ',[', (
    select string_agg(concat(
      '[', instance.id, ',', definition, ',', coalesce(root, 'null'), ',[', heard.events, '],', parts, ']'), ',')
    from instance, lateral (
      select string_agg(concat(
          '["', kind, '",', coalesce(wait::text, 'null'), ',[', array_to_string(scopes, ','), '],',
          coalesce(data, 'null'), ',', event.id, ']'), ',') as events,
        concat('{', string_agg(array_to_string(scopes, ','), ',') || ',', '0}')::integer[] as tokens
      from next_events(instance.id) event offset 0) heard,
    lateral (select array(select distinct unnest(heard.tokens)) offset 0) touched (tokens),
    scopes_json(instance.id, touched.tokens)
    where instance.id = any(jobs)), ']]');
end $$;

CREATE FUNCTION leafwork.load_items(instance_id bigint, token integer, first integer, last integer) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select to_json(array(
    select json_build_array(body, position, value) from item
    where (instance, body) = (instance_id, token) and position between first and last))
$$;

CREATE FUNCTION leafwork.load_scopes(instance_id bigint, tokens integer[]) RETURNS text
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (select concat('[', parts, ']') from scopes_json(instance_id, tokens));
end $$;

CREATE FUNCTION leafwork.load_shared_value(wanted text) RETURNS text
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select value from shared_value where key = wanted
$$;

CREATE FUNCTION leafwork.load_value(instance_id bigint, token integer, wanted text) RETURNS text
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select value from variable where (instance, scope, name) = (instance_id, token, wanted)
$$;

CREATE FUNCTION leafwork.lock_trees(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  perform from job where id = any(array(select root from job where id = any(jobs)))
  order by id for no key update;
end $$;

CREATE FUNCTION leafwork.lock_user_task(job_id bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
begin
  perform require_fresh_snapshots();
  perform lock_trees(array[job_id]);
  if (select true from user_task where job = job_id) is null then
    return '"missing"';
  end if;
  return (select to_json(state) from user_task_record where id = job_id and state <> 'open');
end $$;

CREATE FUNCTION leafwork.lock_waits(waits leafwork.wait[], other_jobs bigint[]) RETURNS leafwork.wait[]
    LANGUAGE plpgsql
    AS $$
begin
  perform lock_trees(array(select instance from unnest(waits)) || other_jobs);
  return array(
    select fresh from unnest(waits) w,
    lateral (select wait from wait where (instance, id) = (w.instance, w.id) and topic || '' = w.topic offset 0) f (fresh));
end $$;

CREATE FUNCTION leafwork.locked_jobs(jobs bigint[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return to_json(array(
    select id from job where id = any(jobs) and root not in (
      select id from job where id = any(array(select root from job where id = any(jobs))) for no key update skip locked)));
end $$;

CREATE FUNCTION leafwork.look_for_messages(waits leafwork.wait[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION leafwork.make_leaves_ready(ids bigint[], pending integer[], kind_of integer[], types integer[], priorities integer[], tenants text[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_sort TO 'off'
    SET enable_hashagg TO 'on'
    AS $$
begin
  insert into ready
  select types[k], coalesce(priority, 0), max(id), coalesce(tenant, ''), array_agg(id)
  from (select unnest(ids), unnest(pending), unnest(kind_of), unnest(priorities), unnest(tenants))
    node (id, children, k, priority, tenant)
  where children = 0 and id is not null group by 1, 2, 4, id / 64;
  perform ring() where found;
end $$;

CREATE FUNCTION leafwork.may_run_again(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return exists (select from waits_of(array[job_id])) and (select type from job where id = job_id) not in (
    select index from (select 0, ''::text where false union all select 0, 'leafwork:process' union all select 1, 'leafwork:timer' union all select 2, 'leafwork:signal' union all select 3, 'leafwork:decision' union all select 4, 'io.camunda.zeebe:userTask' union all select 5, 'io.camunda:http-json:1' union all select 6, 'leafwork:python' union all select 7, 'leafwork:javascript' union all select 8, 'leafwork:message') reserved (index, name) where name in ('leafwork:process', 'io.camunda.zeebe:userTask'));
end $$;

CREATE FUNCTION leafwork.members(jobs int8multirange) RETURNS TABLE(job bigint)
    LANGUAGE sql IMMUTABLE
    AS $$
  select generate_series(lower(run), upper(run) - 1) from unnest(jobs) run
$$;

CREATE FUNCTION leafwork.needs_token(lease_id bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  return coalesce((select not tokenless from worker where id = (select worker from lease where id = lease_id)), false);
end $$;

CREATE FUNCTION leafwork.new_lease(worker_id uuid, jobs bigint[], limited integer, id bigint DEFAULT NULL::bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
begin
  id := coalesce(id, uuid_hash_extended(gen_random_uuid(), 0));
  -- Most leases over HTTP are gone before the reaper first looks, so their deadlines are never worked out.
  insert into lease values (id, worker_id, clock(), limited, id_set(jobs), (
    select clock() + least(term, interval '0.5 seconds') from worker where worker.id = worker_id and term is not null));
  return id;
end $$;

CREATE FUNCTION leafwork.next_events(instance_id bigint) RETURNS TABLE(id bigint, kind text, wait integer, scopes integer[], data text)
    LANGUAGE sql STABLE
    AS $$
  select id, kind, wait, scopes, data from (
    select event.id, kind, event.wait, coalesce(event.scopes, served.scopes) as scopes, content.data,
      sum(octet_length(content.data)) over (order by event.id rows between unbounded preceding and 1 preceding) as before
    from (select * from event where instance = instance_id order by id limit 1000) event
    left join lateral (select job, scopes from wait where (instance, id) = (instance_id, event.wait) offset 0) served on true,
    lateral (
      select case when kind = 'done' then (select result from outcome where job = served.job) else event.data end offset 0
    ) content (data)
  ) event where (before <= 8 << 20) is not false
$$;

CREATE FUNCTION leafwork.next_level(types integer[], INOUT heads integer[], INOUT level integer, thin boolean, OUT sharing integer[], OUT floor integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
  select array_agg(head), max(head) into heads, level from (
    select case when head < level then head when head = level then (
      select priority from ready where type = wanted and priority < level order by priority desc limit 1) end
    from (select unnest(types), unnest(heads)) previous (wanted, head) offset 0) lower (head);
  if level is not null then
    sharing := array_positions(heads, level);
    if cardinality(sharing) > 1 then
      sharing := array(select unnest(sharing) order by random());
    elsif thin then
      floor := coalesce((select max(head) from unnest(heads) head where head < level), -2147483648);
    end if;
  end if;
end $$;

CREATE FUNCTION leafwork.note_progress(leases bigint[], jobs bigint[], dones bigint[], totals bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  insert into progress
  select job, done, total from unnest(leases, jobs, dones, totals) reported (lease_id, job, done, total)
  where (select reported.job <@ lease.jobs from lease where id = lease_id) order by job
  on conflict (job) do update set done = excluded.done, total = excluded.total;
end $$;

CREATE FUNCTION leafwork.offer(jobs bigint[], passed text DEFAULT ''::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  detour record;
begin
  if coalesce(jobs, '{}') = '{}' then
    return;
  end if;
  for detour in
    with routed as (
      select type, priority, tenant, array_agg(id order by id) as ids, max(id) as last, case
        when passed = 'key' then 'ready'
        when group_key is not null and passed = '' then 'group_line'
        when paused or lingering then 'held'
        when run_at > (select clock()) then 'scheduled'
        when limit_key is not null then 'key_line'
        else 'ready' end as place
      from job where id = any(jobs) group by type, priority, tenant, place, id / 64
    ), made_ready as (
      insert into ready select type, priority, last, tenant, ids from routed where place = 'ready'
    )
    select place, array_agg(job) as jobs from (select place, unnest(ids) as job from routed where place <> 'ready') held_up
    group by place
  loop
    case detour.place
      when 'group_line' then perform join_group_lines(detour.jobs);
      when 'held' then insert into held select unnest(detour.jobs);
      when 'scheduled' then insert into scheduled select type, run_at, id from job where id = any(detour.jobs);
      when 'key_line' then perform join_key_lines(detour.jobs);
    end case;
  end loop;
  perform ring();
end $$;

CREATE FUNCTION leafwork.offer_anew(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if jobs <> '{}' then
    update job set turn = nextval('job_id') where id = any(jobs) and group_key is not null;
    perform offer(jobs);
  end if;
end $$;

CREATE FUNCTION leafwork.only_job(id bigint) RETURNS int8range
    LANGUAGE sql IMMUTABLE
    AS $$
  select int8range(id, id + 1)
$$;

CREATE TABLE leafwork.definition (
    key bigint NOT NULL,
    kind text NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    version_tag text,
    name text NOT NULL,
    filename text NOT NULL,
    digest text NOT NULL,
    fingerprint text NOT NULL,
    deployment bigint NOT NULL,
    deployed_at timestamp with time zone NOT NULL,
    job_types text[] NOT NULL
);

CREATE FUNCTION leafwork.open_starts(deployed leafwork.definition, starts json) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  delete from start_event where process = deployed.id;
  insert into start_event
  select topic, deployed.id, deployed.key, element
  from json_to_recordset(starts) s (element text, topic text) where topic is not null;
  perform plant_root('leafwork:timer', json_build_object('definition', deployed.key, 'event', element), null)
  from json_to_recordset(starts) s (element text, topic text) where topic is null;
end $$;

CREATE FUNCTION leafwork.open_waits(steps leafwork.step[], names text[]) RETURNS leafwork.wait[]
    LANGUAGE plpgsql
    AS $$
declare
  types constant integer[] := usable_indexes(names);
  declared constant task[] := array(select (select task from task where type = wanted) from unnest(types) wanted);
  now constant timestamptz := clock();
  runnable bigint[];
  listening wait[];
begin
  if array_position(types, null) is not null then
    raise exception 'job type % has a contested index. Run `leafwork types --repair`.', names[array_position(types, null)];
  end if;
  with opened as materialized (
    select host.*, o.*, case when o.type is not null then nextval('job_id') end as job,
      array_position(names, o.type) as n
    from unnest(steps) s,
    lateral (select id as instance, root, priority, paused, tenant, trace from job where id = s.instance offset 0) host,
    unnest(s.opened) o where s.opened is not null
  ), jobs as (
    insert into job (id, root, parent, created_at, run_at, type, priority, has_children,
      paused, tenant, args, name, max_attempts, trace, wait)
    select job, root, instance, now, coalesce(due, now), types[n], coalesce((declared[n]).priority, priority), false, paused,
      tenant, coalesce(args, '{}'), element, coalesce(retries, (declared[n]).max_attempts, 3), trace, id
    from opened where job is not null
  ), tasks as (
    insert into user_task
    select job, instance, t.form_key, t.due_at, t.follow_up_at, scopes[1], t.priority, true,
      opened.element, t.name, opened.headers,
      t.assignee, coalesce(t.candidate_groups, '{}'), coalesce(t.candidate_users, '{}'), t.embedded_form, t.external_form
    from (select job, instance, scopes, element, headers, task from opened where task is not null) opened,
    lateral (select form_key, due_at, follow_up_at, priority, name, assignee,
      candidate_groups, candidate_users, embedded_form, external_form
      from jsonb_populate_record(null::user_task, task)) t
  ), parked as (
    insert into waiting select job, 0, 0 from opened where task is not null
  ), incidents as (
    insert into incident (instance, created_at, wait, token, element, kind, message)
    select instance, now, id, scopes[1], element, incident, message from opened where incident is not null
  ), waits as (
    insert into wait
    select instance, id, job, repeats is true, job is not null and args is null, scopes, element, headers, topic from opened
    returning wait)
  select array(select job from opened where job is not null and task is null),
    array(select wait from waits where (wait).topic ^@ 'message') into runnable, listening;
  perform offer(runnable);
  return listening;
end $$;

CREATE FUNCTION leafwork.orphaned_indexes() RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select coalesce(json_agg(orphan order by index), '[]') from (
    select type as index, count(*) as jobs from job where id = any(array(select job from placement))
    group by type having (select true from named_index where index = type) is null
  ) orphan
$$;

CREATE FUNCTION leafwork.outside_models(jobs bigint[]) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select to_json(array(select id from job where id = any(jobs) and wait is null))
$$;

CREATE FUNCTION leafwork.peek(names text[], waiting_workers uuid[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  types constant integer[] := claimable_indexes(names);
  next_due constant double precision := least(promote(types), answer_knocks(types));
begin
  perform renew_workers(waiting_workers);
  return json_build_object('next_due', next_due, 'stocked', array(
    select name from unnest(names, types) wanted (name, index) where (select true from ready where type = index limit 1)));
end $$;

CREATE FUNCTION leafwork.plant(forest leafwork.forest, host_ids bigint[], wanted integer[], required boolean, due timestamp with time zone, OUT ids bigint[], OUT refusals leafwork.refusal[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  owners constant integer[] := forest.owners;
  kinds kind[];
  names text[];
  indexes integer[];
  types integer[]; -- for each kind
  priorities integer[]; -- for each kind
  has_tenants boolean;
  has_keys boolean;
  hosts job[] := '{}';
  tenants text[];
  duplicates refusal[];
begin
  select array_agg(k), count(tenant) > 0, count(unique_key) > 0
  into kinds, has_tenants, has_keys from json_populate_recordset(null::kind, forest.kinds) k;
  names := array(select distinct type from unnest(kinds));
  indexes := usable_indexes(names);
  select array_agg(index), array_agg(coalesce(priority, (select priority from task where type = index)))
  into types, priorities from (select indexes[array_position(names, type)], priority from unnest(kinds) offset 0) k (index);
  refusals := '{}';
  if array_position(indexes, null) is not null then
    refusals := array(
      select distinct on (owners[n]) (n, true, 'TypeCollision', format(
        'job type %L has a contested index, so nothing was inserted. Run `leafwork types --repair`.',
        (kinds[k]).type), null)::refusal
      from unnest(forest.kind_of) with ordinality node (k, n) where types[k] is null order by owners[n], n);
    wanted := array(
      select unnest(coalesce(wanted, owners)) except select owners[node] from unnest(refusals));
  end if;
  ids := array(
    select case when wanted is null or owner in (select unnest(wanted)) then nextval('job_id') end
    from (select unnest(owners)) node (owner));
  if -1 = any(forest.parents) then
    hosts := array(select (select job from job where id = host) from unnest(host_ids) host);
    has_tenants := has_tenants or exists (select from unnest(hosts) where tenant <> '');
  end if;
  if has_tenants then
    tenants := hand_down(
      array(select (kinds[k]).tenant from unnest(forest.kind_of) k), forest.parents, owners,
      array(select nullif(tenant, '')::text collate "default" from unnest(hosts)));
  end if;
  if has_keys then
    select * into ids, duplicates from take_keys(forest, ids, kinds, types, tenants, required);
    refusals := refusals || duplicates;
  end if;
  perform write_nodes(forest, ids, kinds, types, priorities, tenants, hosts, due);
  if duplicates <> '{}' then
    perform replace_jobs(forest, kinds, refusals);
  end if;
end $$;

CREATE FUNCTION leafwork.plant_root(type_name text, args json, key text, OUT id bigint, OUT holder bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  planted constant record := plant(row(
    json_build_array(json_build_object('type', type_name, 'unique_key', key)), '{1}', '{0}', '{1}',
    array[args::text], '[]')::forest, null, null, false, clock());
begin
  if (planted.refusals[1]).fatal then
    raise exception '%', (planted.refusals[1]).message;
  end if;
  id := planted.ids[1];
  holder := (planted.refusals[1]).existing;
end $$;

CREATE FUNCTION leafwork.process_of(instance_id bigint) RETURNS text
    LANGUAGE sql STABLE
    AS $$
  select id from definition where key = (select definition from instance where id = instance_id)
$$;

CREATE FUNCTION leafwork.promote(types integer[]) RETURNS double precision
    LANGUAGE plpgsql
    AS $$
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
    if due is null then
      return 0.05; -- somebody else has them in hand
    end if;
    perform offer(due, 'group');
  end loop;
  return date_part('epoch', next_at - clock());
end $$;

CREATE FUNCTION leafwork.prune(most integer) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  batch record;
  roots bigint[] := '{}';
  finished timestamptz[] := '{}';
begin
  with lapsed as (
    delete from unique_key where ctid = any(array(
      select ctid from unique_key where until <= clock() order by until limit most / 2 for update skip locked))
    returning job)
  select most - 2 * count(*) into most from lapsed;
  most := most - sweep_messages(most / 2) * 2;
  while most > 0 loop
    delete from expiry where ctid = any(array(
      select ctid from expiry where expires_at <= clock() order by expires_at limit 1 for update skip locked))
    returning finished_at, jobs into batch;
    exit when not found;
    -- A round costs as much as twenty jobs, which bounds the time spent on a long chain too.
    most := most - cardinality(batch.jobs) - 20;
    if batch.finished_at is null then
      perform erase(batch.jobs);
    else
      roots := roots || batch.jobs;
      finished := finished || array_fill(batch.finished_at, array[cardinality(batch.jobs)]);
    end if;
  end loop;
  if roots <> '{}' then
    perform lock_trees(roots);
    -- A root that has been retried since is live, or has another time.
    perform erase(array(
      select root from unnest(roots, finished) expired (root, at) where (select finished_at from outcome where job = root) = at));
  end if;
  return most <= 0 or roots <> '{}';
end $$;

CREATE FUNCTION leafwork.publish(start_topic text, correlation text, payload text, ttl double precision, unique_id text, skipped double precision) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION leafwork.pull(worker_id uuid, worker_name text, names text[], term double precision, most integer, turns text[], is_lenient boolean, is_tokenless boolean) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  -- A row as fresh as this cannot be given up for lost during the claim, so most requests write nothing.
  if (select seen_at > clock() - interval '1 second' from worker where id = worker_id) is not true then
    insert into worker (id, name, types, schedules, concurrency, lease, started_at, seen_at, term, lenient, tokenless)
    values (
      worker_id, worker_name, names, '{}', most, interval '30 seconds', clock(), clock(), seconds(term), is_lenient, is_tokenless)
    on conflict (id) do update set seen_at = excluded.seen_at, missed_at = null, concurrency = excluded.concurrency;
  end if;
  return claim(worker_id, names, array_fill(1, array[cardinality(names)]), most, null, null, turns);
end $$;

CREATE FUNCTION leafwork.pulled_lease(job_id bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
begin
  return (select id from lease where jobs @> job_id and review_at is not null limit 1);
end $$;

CREATE FUNCTION leafwork.rate_spent(limited_type integer, limit_key text, at timestamp with time zone) RETURNS TABLE(spent bigint)
    LANGUAGE sql STABLE
    AS $$
  select coalesce(sum(jobs), 0) from rate_use where (type, key) = (limited_type, limit_key) and expires_at > at
$$;

CREATE FUNCTION leafwork.read_activity(wanted_span integer, type_name text) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION leafwork.read_branch(parent_id bigint, after bigint, states text[], most integer) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  window_size constant integer := case when states is null then most + 1 else 10000 end;
  candidates constant bigint[] := array(select id from children(parent_id, after + 1) limit window_size);
  hits bigint[] := candidates;
begin
  if states is not null then
    hits := case when states <@ '{dead,cancelled}' then array(
      (select job from outcome where job = any(candidates) and state::text = any(states) order by job limit most + 1)
      union (select job from waiting where job = any(candidates) and failed > 0 order by job limit most + 1)
      order by job)
    else array(select id from job_status where id = any(candidates) and state::text = any(states) order by id limit most + 1) end;
  end if;
  return json_build_object('nodes', tree_nodes(hits[:most], 1000), 'next', case
    when cardinality(hits) > most then hits[most]
    when cardinality(candidates) = window_size then candidates[window_size] end);
end $$;

CREATE FUNCTION leafwork.read_causes(before bigint, most integer) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  dead constant bigint[] := candidates('{dead}', before, most);
begin
  return json_build_object('now', clock(), 'next', dead[most], 'causes', array(
    select json_build_object(
      'type', (select name from named_index where index = type), 'cause', cause, 'jobs', jobs, 'newest_job', newest,
      'error', (select error from outcome where job = newest), 'first_at', first_at, 'last_at', last_at)
    from (
      select type, cause_of(error) as cause, count(*) as jobs, max(id) as newest,
        min(finished_at) as first_at, max(finished_at) as last_at
      from job_status where id = any(dead) group by 1, 2) grouped
    order by jobs desc, newest desc));
end $$;

CREATE FUNCTION leafwork.read_census() RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select json_build_object('now', clock(), 'types', read_types(), 'workers', read_workers(), 'collisions', array(
    select collision from collision order by index))
$$;

CREATE FUNCTION leafwork.read_children(job_id bigint, after bigint, most integer) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select coalesce(json_agg(json_build_object(
      'id', id, 'type', (select name from named_index where index = type), 'name', name, 'state', state,
      'paused', paused and finished_at is null, 'has_children', has_children,
      'error', coalesce(error, case when finished_at is null and attempts > 0 then (
        select error from failure where job = job_status.id order by failure.id desc limit 1) end),
      'progress', (select json_build_array(done, total) from progress where job = id),
      'run_at', run_at, 'finished_at', finished_at) order by id), '[]')
    from job_status where id = any(array(select id from children(job_id, after + 1) limit most)));
end $$;

CREATE FUNCTION leafwork.read_claim(job_id bigint) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select json_build_object('at', claimed_at, 'worker', (select name from worker where id = lease.worker))
  from lease where jobs @> job_id order by claimed_at desc limit 1
$$;

CREATE FUNCTION leafwork.read_definition(wanted bigint) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select to_json(definition) from definition where key = wanted
$$;

CREATE FUNCTION leafwork.read_detail(job_id bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select json_build_object(
      'id', id, 'root_id', root, 'parent_id', parent, 'name', name, 'args', args::json,
      'result', case when not released then result::json end, 'released', released and state = 'succeeded',
      'created_at', created_at, 'run_at', run_at, 'finished_at', finished_at,
      'options', json_strip_nulls(json_build_object(
        'priority', nullif(priority, 0), 'max_attempts', max_attempts, 'timeout', timeout, 'keep', keep,
        'unique', split_part(unique_key, chr(31), -1), 'unique_for', unique_for, 'group', group_key,
        'tenant', nullif(tenant, ''), 'limit_key', limit_key, 'on_failure', on_failure, 'deadline', deadline)))
    from job_status, lateral (select (select state = 'succeeded' from outcome where job = parent) is true) r (released)
    where id = job_id);
end $$;

CREATE FUNCTION leafwork.read_embedded_form(job_id bigint) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select to_json(embedded_form) from user_task where job = job_id
$$;

CREATE FUNCTION leafwork.read_lineages(jobs bigint[]) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return to_json(array(
    select json_build_array(job.id, priority,
      coalesce(max_attempts, (select max_attempts from task where type = job.type), 10) - attempts,
      top.id, defined.key, defined.id, version, defined.name)
    from job left join lateral (
      select key, id, version, name from definition where key = (
        select definition from instance where id = case when job.is_instance or job.wait is null then job.id else job.parent end)
      offset 0) defined on true,
    lateral (
      with recursive up as (
        select job.id, job.parent, job.wait
        union all
        select caller.* from up, lateral (select id, parent, wait from job where id = up.parent offset 0) caller
        where up.wait is not null)
      select id from up where wait is null) top
    where job.id = any(jobs)));
end $$;

CREATE FUNCTION leafwork.read_nodes(ids bigint[]) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select json_build_object('now', clock(), 'nodes', tree_nodes(ids, 1000))
$$;

CREATE FUNCTION leafwork.read_occupancy() RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  with open as (
    select (select definition from instance where id = wait.instance), instance, element,
      (select true from incident
        where (incident.instance, incident.wait) = (wait.instance, wait.id) and resolved_at is null) as stuck
    from wait)
  select coalesce(json_agg(json_build_array(definition, element,
    case when element is null then instances else waits end, incidents)), '[]')
  from (
    select definition, element, count(distinct instance) as instances, count(*) as waits, count(stuck) as incidents
    from open group by grouping sets ((definition), (definition, element))) counted
$$;

CREATE FUNCTION leafwork.read_outcome(job_id bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select json_build_object(
      'type', (select name from named_index where index = type), 'state', state, 'error', error, 'result', result::json,
      'released', (select state = 'succeeded' from outcome where job = parent) is true)
    from job_status where id = job_id);
end $$;

CREATE FUNCTION leafwork.read_resource(wanted text) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select to_json(content) from resource where digest = wanted
$$;

CREATE FUNCTION leafwork.read_root(instance_id bigint) RETURNS text
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select root from instance where id = instance_id
$$;

CREATE FUNCTION leafwork.read_schedules() RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select json_build_object('now', clock(), 'schedules', array(select s from schedule_status s order by name))
$$;

CREATE FUNCTION leafwork.read_standing(job_id bigint) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select json_build_object('state', state, 'lease', held, 'needs_token', needs_token(held), 'element_key', (
      select element_key(instance, scopes[1]) from waits_of(array[job_id]) where takes_variables))
    from job_status, pulled_lease(job_id) held where id = job_id);
end $$;

CREATE FUNCTION leafwork.read_status(job_id bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select json_build_object(
      'id', id, 'type', (select name from named_index where index = type), 'state', state,
      'paused', finished_at is null and (paused or (select true from paused_type where type = job_status.type) is true),
      'attempt', attempts + (state in ('running', 'succeeded') and returned is null)::integer,
      'error', case when finished_at is null
        then (select error from failure where job = job_id order by failure.id desc limit 1) else error end,
      'progress', (select json_build_array(done, total) from progress where job = job_id),
      'failures', array(select failure from failure where job = job_id order by failure.id),
      'counts', (
        select json_object_agg(state, jobs) from (
          select state, count(*) as jobs from job_status where id = any(array(select * from subtree(array[job_id])))
          group by state) counted))
    from job_status where id = job_id);
end $$;

CREATE FUNCTION leafwork.read_story(job_id bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select json_build_object(
      'now', clock(), 'job', tree_nodes(array[job_id], 250000) -> 0,
      'ancestors', (
        with recursive above (id, level) as (
          select job_status.parent, 1
          union all
          select (select parent from job where job.id = above.id), level + 1 from above where above.id is not null and level < 4)
        select coalesce(json_agg(json_build_array(id, (
          select name from named_index where index = (select type from job where job.id = above.id))) order by level), '[]')
        from above where id is not null),
      'failures', array(
        select json_build_object(
          'attempt', attempt, 'failed_at', failed_at, 'error', failure.error, 'traceback', traceback,
          'started_at', claimed_at, 'worker', worker)
        from failure left join lateral stint_of(job_id, failed_at) on true where job = job_id order by failure.id desc))
    from job_status where id = job_id);
end $$;

CREATE FUNCTION leafwork.read_subtree(job_id bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    select json_agg(json_build_array(id, (select name from named_index where index = type), parent) order by id)
    from job_status where id = any(array(select * from subtree(array[job_id]))));
end $$;

CREATE FUNCTION leafwork.read_totals() RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  select json_build_object('bounds', duration_bounds(), 'totals', array(
    select json_build_array(name, event, bucket, jobs, seconds)
    from event_total, lateral (select name from named_index where index = type limit 1) named order by type, event, bucket))
$$;

CREATE FUNCTION leafwork.read_trail(instance_id bigint, most integer) RETURNS json
    LANGUAGE sql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  with passage as (
    select element, id, n from trail, json_array_elements_text(passed::json) with ordinality p (element, n)
    where instance = instance_id)
  select json_build_array(
    (select coalesce(json_object_agg(element, times), '{}')
      from (select element, count(*) as times from passage group by element) counted),
    array(select element from passage order by id, n limit most))
$$;

CREATE FUNCTION leafwork.read_types() RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  until constant timestamptz := date_bin('5 seconds', clock(), 'epoch');
begin
  return (
    with counted as (
      select type, jsonb_object_agg(state, jobs) as counts, min(oldest) as oldest
      from (select type, state, sum(jobs) as jobs, min(oldest) as oldest from stock where type is not null group by type, state) s
      group by type
    ), recent as (
      select type, sum(succeeded) as succeeded, sum(failed) as failed, sum(seconds) / nullif(sum(timed), 0) as mean
      from activity where span = 5 and at >= until - interval '55 seconds' group by type
    ), used as (
      select name, array_agg(id order by id) as processes
      from (select id, unnest(job_types) as name from definition_record where latest) named group by name
    )
    select coalesce(json_agg(coalesce(counts, '{}') || jsonb_build_object(
      'index', type, 'name', name, 'reserved', reserved is true, 'queue', queue, 'processes', coalesce(processes, '{}'),
      'paused', (select true from paused_type where paused_type.type = listed.type) is true,
      'oldest_age', case when oldest is not null then greatest(0, date_part('epoch', clock() - oldest)) end,
      'succeeded_last_minute', coalesce(succeeded, 0), 'failed_last_minute', coalesce(failed, 0), 'mean_duration', mean,
      'limits', jsonb_strip_nulls(jsonb_build_object(
        'concurrency', concurrency, 'rate', rate, 'period', period,
        'concurrency_per_key', key_concurrency, 'rate_per_key', key_rate, 'period_per_key', key_period))) order by type), '[]')
    from (
      select index as type, name, reserved from known_type
      union all
      select type, null, null from counted where (select true from named_index where index = type limit 1) is null
    ) listed
    left join counted using (type) left join recent using (type) left join task using (type) left join used using (name));
end $$;

CREATE FUNCTION leafwork.read_workers() RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  return (
    with load as (
      select worker as id, sum(upper(run) - lower(run)) as jobs from lease, unnest(jobs) run group by worker
    ), known as (
      select name, term is not null as pulls, jsonb_agg(types) as types, sum(concurrency) as capacity,
        coalesce(sum(jobs), 0) as jobs, min(started_at) as started_at, max(seen_at) as seen_at,
        bool_or(seen_at + lease / 2 > clock() or (term is not null and jobs > 0)) is true as alive
      from worker left join load using (id) group by name, term is not null, case when term is null then id end
    )
    select coalesce(json_agg(json_build_object(
      'name', name, 'kind', case when pulls then 'http' else 'python' end, 'capacity', capacity, 'jobs', jobs,
      'types', array(select distinct jsonb_array_elements_text(asked) from jsonb_array_elements(types) asked order by 1),
      'started_at', started_at, 'seen_at', seen_at, 'silent_for', greatest(0, date_part('epoch', clock() - seen_at)),
      'alive', alive) order by name, started_at), '[]')
    from known);
end $$;

CREATE FUNCTION leafwork.ready_row(job_type integer, level integer, job_tenant text, id bigint) RETURNS TABLE(last bigint)
    LANGUAGE sql STABLE
    AS $$
  select last from ready
  where (type, priority, tenant) = (job_type, level, job_tenant) and last between id and id | 63 and id = any(jobs)
  order by last limit 1
$$;

CREATE FUNCTION leafwork.reap(lease_id bigint) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '200ms'
    AS $$
begin
  if (select review_at is not null from lease where id = lease_id) then
    return expire(lease_id);
  end if;
  return release_leases(
    array(select id from lease where id = lease_id and (select true from worker where id = lease.worker) is null),
    'the loss of its worker');
exception when lock_not_available then
  return 0;
end $$;

CREATE FUNCTION leafwork.recall(jobs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  recalled bigint[];
  were_ready bigint[];
begin
  with gone as (
    delete from scheduled where ctid = any(array(
      select (select ctid from scheduled where (type, run_at, job) = (job.type, job.run_at, job.id))
      from job where id = any(jobs)))
    returning job)
  select array(select job from gone) into recalled;
  recalled := recalled || leave_key_lines(jobs);
  were_ready := unready(jobs);
  perform free_passes(were_ready);
  return recalled || were_ready;
end $$;

CREATE FUNCTION leafwork.reconcile(worker_id uuid, known bigint[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  leases constant bigint[] := array(select id from lease where worker = worker_id);
begin
  perform release_leases(array(select unnest(leases) except select unnest(known)), null);
  return json_build_object(
    'leases', array(select unnest(known) except select unnest(leases)),
    'jobs', array(select json_build_array(lease, job) from revoked where lease = any(leases)));
end $$;

CREATE FUNCTION leafwork.record_outcomes(endings leafwork.ending[], state leafwork.job_state, OUT jobs bigint[], OUT parents bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  awaited bigint[];
  batch record;
begin
  parents := '{}';
  with recorded as (
    insert into outcome select job, (select clock()), e.state, result, error, cancelled_by
    from unnest(endings) e where e.state = record_outcomes.state returning job)
  select array_agg(job) into jobs from recorded;
  if jobs is null then
    return;
  end if;
  if (select true from watched order by job desc limit 1) then
    with woken as (delete from watched where job = any(jobs) returning job)
    select array_agg(job) into awaited from woken, announce('ended', job::text);
  end if;

  for batch in
    select type, keep, max(unique_for) as unique_for, count(*) as size, min(id) as sample,
      array_agg(id) filter (where parent is null) as roots,
      array_agg(parent) filter (where parent is not null and wait is null) as parents,
      array_agg(id) filter (where unique_key is not null) as keyed,
      array_agg(id) filter (where group_key is not null and not lingering) as grouped,
      array_agg(id) filter (where has_children) as with_children,
      array_agg(id) filter (
        where wait is not null or (is_instance and state <> 'succeeded') or unique_key ^@ chr(30)) as modelled
    from job where id = any(jobs) group by type, keep
  loop
    parents := parents || batch.parents;
    insert into tally values (clock(), batch.sample, batch.type, state::text::job_event, batch.size);
    -- A dead root stays for somebody to see. Any other outlasts its key, and gives a waiter time to read it.
    if batch.roots is not null and state <> 'dead' then
      insert into expiry (expires_at, finished_at, jobs)
      select clock() + seconds(greatest(
        coalesce(batch.keep, (select keep from task where type = batch.type), 86400),
        batch.unique_for, case when batch.roots && awaited then 60 end)), clock(), batch.roots;
    end if;
    if batch.keyed is not null then
      perform free_keys(batch.keyed, state = 'succeeded');
    end if;
    if batch.grouped is not null then
      perform free_groups(batch.grouped);
    end if;
    if batch.with_children is not null and state = 'succeeded' then
      perform release_results(batch.with_children);
    end if;
    if batch.modelled is not null then
      perform after_model_jobs(batch.modelled, state);
    end if;
  end loop;
  if state = 'dead' then
    insert into obituary (type, job)
    select type, id from job where id = any(jobs) and (select wants_obituary from task where type = job.type)
    on conflict (type, job) do nothing;
  end if;
end $$;

CREATE FUNCTION leafwork.refund_starts(leases bigint[], reported bigint[], unstarted int8multirange) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION leafwork.refuse(reason text, first anyelement, second anycompatible) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  raise exception using errcode = 'LW003', message = format(reason, first, second);
end $$;

CREATE FUNCTION leafwork.refuse_input(problem text, place text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  raise invalid_parameter_value using message = format('%s - at `%s`', problem, place);
end $$;

CREATE FUNCTION leafwork.release(leases bigint[], jobs bigint[], unstarted bigint[] DEFAULT NULL::bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  accepted integer[];
begin
  if unstarted <> '{}' then
    perform lock_trees(jobs);
    perform refund_starts(leases, jobs, id_set(unstarted));
  end if;
  accepted := accept(leases, jobs);
  perform offer(array(select jobs[n] from unnest(accepted) n), 'group');
end $$;

CREATE FUNCTION leafwork.release_leases(ids bigint[], crash text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  leases bigint[];
  leased bigint[];
  guilty bigint[];
begin
  select array_agg(id), array_agg(job) into leases, leased from lease, members(jobs) where id = any(ids);
  if leased is null then
    return 0;
  end if;
  leased := array(select leased[n] from unnest(accept(leases, leased)) n);
  if crash is null then
    update job set strikes = 1 where id = any(leased) and strikes > 1;
  else
    update job set strikes = 1 where id = any(leased) and strikes = 0;
    guilty := array(select id from job where id = any(leased) and strikes >= 5);
    perform spend_attempts(guilty, to_json(array_fill(
      json_build_object('error', 'Crashed: it brought down a process of its own three times, the last by ' || crash),
      array[cardinality(guilty)])));
  end if;
  perform offer(array(select unnest(leased) except select unnest(guilty)), 'group');
  return cardinality(leased);
end $$;

CREATE FUNCTION leafwork.release_results(parents bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  update outcome set result = null
  where job = any(array(select id from job where parent = any(parents))) and octet_length(result) > 64;
end $$;

CREATE FUNCTION leafwork.renew_workers(ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  update worker set seen_at = clock(), missed_at = null where id = any(array(
    select id from worker where id = any(ids) and seen_at < clock() - interval '1 second' for no key update skip locked));
end $$;

CREATE FUNCTION leafwork.repair_types() RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'on'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '10s'
    AS $_$
declare
  stale record;
  fresh job_type;
  moves jsonb := '[]';
  carrier text;
begin
  -- Whatever puts a job into a narrow table first locks or inserts a job row, so this holds it all off.
  lock table job_type, job in exclusive mode;
  for stale in select * from collision order by index loop
    delete from job_type where index = stale.index;
    fresh.name := stale.name;
    while unknown_names(array[fresh.name]) = '{}' loop
      fresh.name := fresh.name || '.moved';
    end loop;
    fresh.index := intern_one(fresh.name);
    foreach carrier in array
      '{job,task,paused_type,scheduled,key_line,key_pass,rate_use,knock,ready,unique_key,obituary,tally,activity,event_total}'::text[]
    loop
      execute format('update %I set type = $1 where type = $2', carrier) using fresh.index, stale.index;
    end loop;
    moves := moves || jsonb_build_object(
      'name', stale.name, 'index', stale.index, 'newName', fresh.name, 'newIndex', fresh.index);
  end loop;
  perform ring();
  return moves;
end $_$;

CREATE FUNCTION leafwork.replace_jobs(forest leafwork.forest, kinds leafwork.kind[], refusals leafwork.refusal[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  kind_of constant integer[] := forest.kind_of;
  owners constant integer[] := forest.owners;
  wishes constant refusal[] := array(
    select distinct on (existing) r from unnest(refusals) r
    where (kinds[kind_of[node]]).on_duplicate = 'replace'
      and owners[node] not in (select owners[node] from unnest(refusals) where fatal)
    order by existing, node desc);
  targets bigint[] := array(select existing from unnest(wishes));
  texts text[];
  wish refusal;
  wanted kind;
begin
  if wishes = '{}' then
    return;
  end if;
  perform require_fresh_snapshots();
  perform lock_trees(targets);
  targets := array(
    select id from job_status where id = any(targets) and finished_at is null and state <> 'running' and not has_children);
  targets := array(select unnest(targets) except select unnest(withdraw(targets)));
  texts := forest.args;
  for wish in select * from unnest(wishes) where existing in (select unnest(targets)) loop
    wanted := kinds[kind_of[wish.node]];
    update job set
      args = texts[wish.node], run_at = due_time(wanted, clock()), attempts = 0, first_due = null,
      priority = coalesce(wanted.priority, (select priority from task where type = job.type), priority),
      (max_attempts, timeout, keep, unique_for, group_key, limit_key)
        = (wanted.max_attempts, wanted.timeout, wanted.keep, wanted.unique_for, wanted.group_key, wanted.limit_key)
    where id = wish.existing;
  end loop;
  perform offer_anew(targets);
end $$;

CREATE FUNCTION leafwork.require_fresh_snapshots() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if current_setting('transaction_isolation') not in ('read committed', 'read uncommitted') then
    raise exception using errcode = 'LW002', message = format(
      'changing a stored job needs a READ COMMITTED transaction, and this one is %s.',
      upper(current_setting('transaction_isolation')));
  end if;
end $$;

CREATE FUNCTION leafwork.resend_message(wanted text, key bigint, process_id text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION leafwork.reserve_keys(types integer[], keys text[], jobs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  holders bigint[];
begin
  if (select true from unique_key where until <= clock() order by until limit 1) then
    delete from unique_key where ctid = any(array(
      select lapsed.ctid from (select * from unnest(types, keys) k (type, key) order by type, key collate "C") wanted,
      lateral (select ctid, until from unique_key where type = wanted.type and key = wanted.key offset 0) seen,
      lateral (select ctid from unique_key where ctid = seen.ctid and seen.until <= clock() for update) lapsed));
  end if;
  -- A holder may end between the two statements, and then its key is there to be taken.
  loop
    insert into unique_key (type, key, job)
    select * from unnest(types, keys, jobs) wanted (type, key, job) order by type, key collate "C"
    on conflict do nothing;
    holders := array(
      select (select job from unique_key where type = wanted.type and key = wanted.key)
      from unnest(types, keys) wanted (type, key));
    exit when array_position(holders, null) is null;
  end loop;
  return array(select nullif(holder, job) from unnest(holders, jobs) pair (holder, job));
end $$;

CREATE FUNCTION leafwork.resolve_by_retry(target bigint, revived bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  served constant bigint[] := array(select id from job where id = any(revived) and wait is not null);
  stale constant bigint := (select min(id) from unnest(served) id where not may_run_again(id));
begin
  if (select is_instance from job where id = target) and target = any(revived) then
    perform refuse('job %s is an instance that has ended, and cannot go on. %s', target, 'Start a new one.'::text);
  elsif stale is not null then
    perform refuse('job %s cannot be retried, because its instance has no use for job %s. Resolve its incident, if it has one.',
      target, stale);
  end if;
  update incident set resolved_at = clock() where ctid = any(array(
    select (select ctid from incident where (instance, wait) = (w.instance, w.id) and resolved_at is null)
    from waits_of(served) w));
end $$;

CREATE FUNCTION leafwork.resolve_incident(incident_id bigint) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  target incident;
  same_job boolean;
begin
  perform require_fresh_snapshots();
  perform lock_trees(array(select instance from incident where id = incident_id));
  select * into target from incident where id = incident_id;
  if not found or target.resolved_at is not null then
    return to_json(case when found then 'resolved' else 'missing' end);
  end if;
  same_job := target.job is not null and may_run_again(target.job);
  -- Variables that have just been set are not stored until the next step, so the job must wait for that too.
  if same_job and not exists (select from event where instance = target.instance and wait is null) then
    if try_retry(target.job) then
      return null;
    end if;
  end if;
  update incident set resolved_at = clock() where id = incident_id;
  insert into event (instance, wait, kind)
  values (target.instance, target.wait, case when same_job then 'retry' else 'resolved' end);
  perform wake(array[target.instance]);
  return null;
end $$;

CREATE FUNCTION leafwork.retake_keys(target bigint, revived bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  keyed record;
  holder bigint;
begin
  select array_agg(type) as types, array_agg(unique_key) as keys, array_agg(id) as jobs into keyed
  from job where id = any(revived) and unique_key is not null;
  if keyed.jobs is not null then
    holder := (select min(job) from unnest(reserve_keys(keyed.types, keyed.keys, keyed.jobs)) job);
    if holder is not null then
      perform refuse(
        'job %s cannot be retried, because job %s now holds a unique key that it needs. Cancel that job or wait for it.',
        target, holder);
    end if;
  end if;
end $$;

CREATE FUNCTION leafwork.retire(worker_id uuid, crash text) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION leafwork.retry_edited(job_id bigint, new_args text) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  target job_status;
  changed integer;
begin
  perform require_fresh_snapshots();
  perform lock_trees(array[job_id]);
  select * into target from job_status where id = job_id;
  if not found then
    return '{}';
  elsif target.state not in ('dead', 'cancelled') then
    perform refuse('job %s is %s, and only a dead or cancelled job can be retried with other arguments.', job_id, target.state);
  elsif target.returned is not null then
    perform refuse('job %s has returned a tree and never runs again. Edit the job that failed, below job %s.', job_id, target.returned);
  end if;
  update job set args = new_args where id = job_id;
  changed := retry_job(job_id);
  return json_build_object('found', 1, 'changed', changed);
exception when sqlstate 'LW003' then
  return json_build_object('found', 1, 'refusals', array[sqlerrm]);
end $$;

CREATE FUNCTION leafwork.retry_job(target bigint) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  status job_status;
  revived bigint[];
  fallen bigint[] := '{}';
  woken bigint[];
begin
  select * into status from job_status where id = target;
  if status.state in ('running', 'succeeded') then
    perform refuse('job %s %s, so there is nothing to retry.', target,
      case status.state when 'running' then 'is running' else 'has succeeded' end);
  end if;
  revived := failed_below(array[target], false);
  if status.finished_at is not null then
    fallen := fallen_ancestors(target);
    -- A live parent that no longer waits may have been woken by its deadline.
    woken := array(
      select parent from job where id = coalesce(fallen[cardinality(fallen)], target)
      and parent + 0 is not null and wait is null and (select true from waiting where job = parent) is null);
    revived := array(select unnest(revived || target || fallen) union select unnest(failed_below(fallen || woken, true)));
  elsif revived = '{}' and status.state = 'scheduled' and status.attempts > 0 then
    -- It is waiting out a backoff, which is cut short.
    revived := recall(array[target]);
    update job set first_due = coalesce(first_due, run_at), run_at = clock() where id = any(revived);
    perform offer(revived, 'group');
    return cardinality(revived);
  end if;
  if revived <> '{}' then
    perform revive(target, revived);
  end if;
  return cardinality(revived);
end $$;

CREATE FUNCTION leafwork.revive(target bigint, revived bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  woken constant bigint[] := live_jobs(array(
    select parent from job where id = any(revived) and wait is null and (select true from waiting where job = parent) is null));
  claimed bigint;
begin
  perform resolve_by_retry(target, revived);
  perform retake_keys(target, revived);
  claimed := (withdraw(woken))[1];
  if claimed is not null then
    perform refuse('job %s cannot be retried, because job %s, which takes its result, is running.', target, claimed);
  end if;
  delete from outcome where job = any(revived);
  delete from progress where job = any(revived);
  -- The backoff after its last attempt is void, while a delay that it has never got past still holds.
  update job set attempts = (returned is not null)::integer, strikes = 0,
    first_due = coalesce(first_due, run_at), run_at = greatest(case when attempts = 0 then run_at end, clock())
  where id = any(revived);
  -- A revived job waits even with no revived child, since a child that stays dead may still be its end.
  insert into waiting
  select waiter, children, case when (select true from waiting where job = waiter) then -children else (
      select count(*) from children(waiter, coalesce(returned, 0)) child
      where (select state <> 'succeeded' from outcome where job = child.id)) end,
    case when deadline > 0 then clock() + seconds(deadline) end
  from (
    select waiter, sum(child) as children from job, lateral (values (parent, 1), (id, 0)) link (waiter, child)
    where id = any(revived) and (child = 0 or wait is null) group by waiter) family,
  lateral (select returned, deadline from job where id = waiter offset 0) settings
  on conflict (job) do update set pending = waiting.pending + excluded.pending, failed = waiting.failed + excluded.failed;
  perform end_jobs(settle(array(select id from unnest(revived) id where (select pending = 0 from waiting where job = id))));
end $$;

CREATE FUNCTION leafwork.ring() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  period constant bigint := (date_part('epoch', clock_timestamp()) * 10)::bigint << 20;
  calls bigint := nextval('bell') - period;
begin
  if calls not between 0 and 1 << 20 then
    calls := setval('bell', period) - period;
  end if;
  if calls < 16 then
    perform announce('ready', '');
  elsif calls & (calls - 1) = 0 then
    perform announce('ready', 'busy');
  end if;
end $$;

CREATE FUNCTION leafwork.roll_up(most integer) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
  taken integer;
begin
  if not try_lock('roll up') then
    return false;
  end if;
  with gone as (delete from tally where ctid = any(array(select ctid from tally limit most)) returning *),
  timed as materialized (
    select *, (select greatest(0, date_part('epoch', at - claimed_at)) from stint_of(sample, at)) as took from gone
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
  return forget_old_figures(most) or taken = most;
end $$;

CREATE FUNCTION leafwork.scoped_key(tenant text, key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  select coalesce(tenant || chr(31), '') || key
$$;

CREATE FUNCTION leafwork.scopes_json(instance_id bigint, tokens integer[]) RETURNS TABLE(parts text)
    LANGUAGE sql STABLE
    AS $$
  select concat(
    '[', (
      select string_agg(json_build_array(id, body, frame.tokens)::text, ',')
      from unnest(scopes_json.tokens) token,
      lateral (select * from frame where token > 0 and (instance, id) = (instance_id, token) offset 0) frame),
    '],[', (
      select string_agg(concat(
        '[', scope, ',', to_json(name), ',',
          case when octet_length(value) <= 2000 then to_json(value) else 'null' end, ']'), ',')
      from unnest(tokens) token,
      lateral (select * from variable where (instance, scope) = (instance_id, token) offset 0) variable), ']')
$$;

CREATE FUNCTION leafwork.seconds(n double precision) RETURNS interval
    LANGUAGE sql IMMUTABLE
    AS $$
  select n * interval '1 second'
$$;

CREATE FUNCTION leafwork.seen_from(instance_id bigint, scopes integer[], names text[], bytes integer) RETURNS TABLE(variables text, withheld json)
    LANGUAGE sql STABLE
    AS $$
  select concat('{', string_agg(concat(to_json(name), ':', value), ',') filter (where octet_length(value) <= bytes), '}'),
    json_agg(name) filter (where octet_length(value) > bytes)
  from (
    select distinct on (name) name, value from unnest(scopes) token,
    lateral (select * from variable_value where (instance, scope) = (instance_id, token) offset 0) variable
    where names is null or name = any(names)
    order by name, scope desc) nearest
$$;

CREATE FUNCTION leafwork.set_paused(tops bigint[], pause boolean) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  changed bigint[];
begin
  with flagged as (
    update job set paused = pause
    where id = any(array(select * from subtree(tops))) and paused <> pause
      and (select state = 'succeeded' from outcome where job = id) is not true
    returning id)
  select array(select id from flagged) into changed;
  -- A claim that moves one of them out of its group's line now would go by the old flag.
  perform from group_line where ctid = any(group_line_rows(changed)) for update;
  if pause then
    insert into held select unnest(recall(changed));
  else
    perform unhold(changed);
  end if;
  return cardinality(live_jobs(changed));
end $$;

CREATE FUNCTION leafwork.set_retries(job_id bigint, retries integer) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  served wait;
begin
  perform require_fresh_snapshots();
  perform lock_trees(array[job_id]);
  select * into served from waits_of(array[job_id]);
  if not found then
    return '"missing"';
  end if;
  update incident set retries_set = true where (instance, wait) = (served.instance, served.id) and resolved_at is null;
  update job set max_attempts = retries + case when found then 0 else attempts end where id = job_id;
  return null;
end $$;

CREATE FUNCTION leafwork.set_type_paused(wanted text, pause boolean) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  known constant integer := (select index from known_type where name = wanted);
begin
  delete from paused_type where type = known and not pause;
  insert into paused_type select known where pause and known is not null on conflict do nothing;
  perform ring();
  return known is not null;
end $$;

CREATE FUNCTION leafwork.set_variables(instance_id bigint, chain integer[], variables text, only_local boolean) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  perform require_fresh_snapshots();
  perform lock_trees(array[instance_id]);
  if (select root from instance where id = instance_id) is null then
    return '"missing"';
  end if;
  insert into event (instance, kind, scopes, data)
  values (instance_id, case when only_local then 'set local' else 'set' end, chain, variables);
  perform wake(array[instance_id]);
  return null;
end $$;

CREATE FUNCTION leafwork.settle(parents bigint[]) RETURNS leafwork.ending[]
    LANGUAGE plpgsql
    AS $$
declare
  woken bigint[];
  endings ending[];
begin
  with settled as (delete from waiting where job = any(parents) returning job, failed > 0 as failed),
  judged as (
    select id, case
      when copied.state <> 'succeeded' or (copied.state is not null and not failed)
        then (id, copied.state, copied.result, copied.error, null)::ending
      when failed and on_failure <> 'collect'
        then (id, 'dead', null, child_failure(id, coalesce(returned, 0)), null)::ending
    end as ending
    from settled, lateral (select id, on_failure, returned from job where id = settled.job offset 0) parent
    left join lateral (select * from outcome where returned is not null and job = returned offset 0) copied on true)
  select array_agg(id) filter (where (ending).job is null), array_agg(ending) filter (where (ending).job is not null)
  into woken, endings from judged;
  perform offer_anew(woken);
  return endings;
end $$;

CREATE FUNCTION leafwork.small_family(parent_id bigint, names text[], types integer[]) RETURNS TABLE(page text)
    LANGUAGE sql STABLE
    AS $$
  select case when count(*) > 100 or sum(size) > 32768 then '[[],true]' else concat('[[', string_agg(
    case when size <= 32768 then child_json(id, state, result, coalesce(
      names[array_position(types, type)], (select name from job_type where index = type), (array['leafwork:process', 'leafwork:timer', 'leafwork:signal', 'leafwork:decision', 'io.camunda.zeebe:userTask', 'io.camunda:http-json:1', 'leafwork:python', 'leafwork:javascript', 'leafwork:message']::text[])[type + 1], ''
    ), name, error) end,
    ','), '],false]') end
  from (select id, type, name from children(parent_id, 0) limit 101) child, lateral (
    select state, result, error, coalesce(octet_length(result), octet_length(error), 0) as size
    from outcome where job = child.id offset 0) outcome
$$;

CREATE FUNCTION leafwork.spend_attempts(jobs bigint[], failures json) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
    update job set attempts = attempts + (failed.error is not null)::integer, strikes = 0,
      first_due = coalesce(first_due, run_at), run_at = coalesce(clock() + seconds(failed.delay), run_at)
    where id = failed.job
    returning type, attempts, coalesce(max_attempts, (select max_attempts from task where type = job.type), 10) as allowed
    into spent;
    if failed.error is not null then
      insert into failure (job, failed_at, attempt, error, traceback)
      values (failed.job, clock(), spent.attempts, failed.error, failed.traceback);
      insert into tally values (clock(), failed.job, spent.type, 'failed', 1);
      delete from failure
      where job = failed.job and id <= (select id from failure where job = failed.job order by id desc offset 25 limit 1);
    end if;
    if failed.error is null or (failed.delay is not null and spent.attempts < spent.allowed) then
      retried := array_append(retried, failed.job);
    else
      deaths := array_append(deaths, (failed.job, 'dead', null, failed.error, null)::ending);
    end if;
  end loop;
  perform offer(retried, 'group');
  perform end_jobs(deaths);
end $$;

CREATE FUNCTION leafwork.start_buffered(process_id text, correlation text) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

CREATE TABLE leafwork.start_event (
    topic text NOT NULL COLLATE pg_catalog."C",
    process text NOT NULL COLLATE pg_catalog."C",
    definition bigint NOT NULL,
    element text NOT NULL
);

CREATE FUNCTION leafwork.start_by_event(start leafwork.start_event, variables text, correlation text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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

CREATE TABLE leafwork.schedule (
    name text NOT NULL,
    digest text NOT NULL,
    expression text NOT NULL,
    tz text NOT NULL,
    overlap text NOT NULL,
    catch_up text NOT NULL,
    tree leafwork.forest NOT NULL,
    replaced text[] DEFAULT '{}'::text[] NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    next_at timestamp with time zone NOT NULL,
    last_at timestamp with time zone,
    last_job bigint
);

CREATE FUNCTION leafwork.start_run(plan leafwork.schedule, due timestamp with time zone, OUT job bigint, OUT refusal text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  planted record;
begin
  perform intern(type_names((plan.tree).kinds));
  planted := plant(plan.tree, null, null, false, due);
  job := planted.ids[1];
  if job is null then
    select coalesce(message, 'its unique key is held by job ' || existing) into refusal
    from unnest(planted.refusals) order by fatal desc limit 1;
  else
    update schedule set last_at = due, last_job = job where name = plan.name;
  end if;
end $$;

CREATE FUNCTION leafwork.stint_of(job_id bigint, reported_at timestamp with time zone) RETURNS TABLE(claimed_at timestamp with time zone, worker text)
    LANGUAGE sql STABLE
    AS $$
  select claimed_at, worker from stint where ended_at = reported_at and job_id <@ jobs limit 1
$$;

CREATE FUNCTION leafwork.strike(lease_id bigint, job_id bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
begin
  perform lock_trees(array[job_id]);
  update job set strikes = 2 where id = job_id and strikes = 1 and (select job_id <@ jobs from lease where id = lease_id);
end $$;

CREATE FUNCTION leafwork.subtree(tops bigint[]) RETURNS TABLE(id bigint)
    LANGUAGE sql STABLE
    AS $$
  with recursive below as (
    select id, has_children from job where id = any(tops)
    union
    select child.* from below, lateral (select id, has_children from job where parent = below.id offset 0) child
    where below.has_children)
  select id from below
$$;

CREATE FUNCTION leafwork.sweep_messages(most integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION leafwork.take_away(doomed bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  running constant bigint[] := withdraw(doomed);
  unwanted constant int8multirange := id_set(running);
begin
  delete from waiting where job = any(doomed);
  if running <> '{}' then
    insert into revoked select id, job, clock() from lease, members(jobs * unwanted) where jobs && unwanted;
    update job set lingering = true where id = any(running);
    perform announce('revoked', '');
  end if;
end $$;

CREATE FUNCTION leafwork.take_keys(forest leafwork.forest, INOUT ids bigint[], kinds leafwork.kind[], types integer[], tenants text[], required boolean, OUT refusals leafwork.refusal[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  kind_of constant integer[] := forest.kind_of;
  parents constant integer[] := forest.parents;
  owners constant integer[] := forest.owners;
  key_of integer[]; -- for each node, its place in the next five arrays
  key_types integer[];
  keys text[];
  reserved_for bigint[];
  holders bigint[];
  takers integer[];
  k integer;
  first integer := 1; -- the present owner's first node
  refused integer := 0;
  kept integer := 0; -- how many refusals there were before the present owner
  fatal boolean;
begin
  with node as (
    select n, types[kind_of[n]] as type,
      case when ids[n] is not null then scoped_key(tenants[n], (kinds[kind_of[n]]).unique_key) end as key
    from generate_subscripts(ids, 1) n
  ), ranked as (
    select *, dense_rank() over (order by key collate "C", type) as place from node
  )
  select (select array_agg(case when key is not null then place end order by n) from ranked),
    array_agg(type order by place), array_agg(key order by place), array_agg(ids[n] order by place)
  into key_of, key_types, keys, reserved_for
  from (select distinct on (place) * from ranked where key is not null order by place, n) earliest;
  refusals := '{}';
  if keys is null then
    return;
  end if;
  holders := reserve_keys(key_types, keys, reserved_for);
  takers := array_fill(null::integer, array[cardinality(keys)]);

  for node in 1 .. cardinality(ids) loop
    if owners[node] <> owners[first] then
      first := node;
      kept := cardinality(refusals);
    end if;
    k := key_of[node];
    if owners[node] = refused or (parents[node] > 0 and ids[parents[node]] is null) then
      ids[node] := null;
    elsif k is null then
      continue;
    elsif holders[k] is null and takers[k] is null then
      takers[k] := node;
    else
      fatal := not yields(
        (kinds[kind_of[node]]).on_duplicate, parents[node], parents[node + 1] is distinct from node, required);
      ids[node] := null;
      if fatal then
        refused := owners[node];
        refusals := refusals[:kept];
        for earlier in first .. node - 1 loop
          ids[earlier] := null;
          if takers[key_of[earlier]] = earlier then
            takers[key_of[earlier]] := null;
          end if;
        end loop;
      end if;
      refusals := array_append(
        refusals, duplicate(node, fatal, kinds[kind_of[node]], coalesce(holders[k], ids[takers[k]])));
    end if;
  end loop;

  foreach k in array array(
    select place from generate_subscripts(keys, 1) place
    where holders[place] is null and ids[takers[place]] is distinct from reserved_for[place])
  loop
    delete from unique_key where type = key_types[k] and key = keys[k];
    insert into unique_key select key_types[k], keys[k], ids[takers[k]] where takers[k] is not null;
  end loop;
end $$;

CREATE FUNCTION leafwork.take_levels(wanted_type integer, level integer, floor integer, most integer) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  taken record;
begin
  with seen as (
    select place, priority, unnest(jobs) as job from (
      select ctid as place, priority, jobs from ready where type = wanted_type and priority between floor + 1 and level
      order by priority desc for update skip locked) run
    limit most + 1)
  select array_agg(job) as jobs, array_agg(place) as places into taken from seen
  where priority > coalesce((select min(priority) from seen having count(*) > most), floor);
  delete from ready where ctid = any(taken.places);
  return taken.jobs;
end $$;

CREATE FUNCTION leafwork.take_obituaries(names text[], heard bigint[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  types constant integer[] := usable_indexes(names);
  dead bigint[];
begin
  delete from obituary where type = any(types) and job = any(heard);
  with taken as (
    update obituary set taken_until = clock() + interval '1 minute' where ctid = any(array(
      select ctid from obituary where type = any(types) and taken_until < clock() limit 10 for update skip locked))
    returning job)
  select array(select job from taken) into dead;
  return (
    select coalesce(json_agg(json_build_array(job, (
      select json_build_object(
        'id', id, 'type', names[array_position(types, type)], 'root_id', root, 'args', args::json,
        'attempt', attempts, 'error', error)
      from job_status where id = job and state = 'dead'))), '[]')
    from unnest(dead) job);
end $$;

CREATE FUNCTION leafwork.take_ready(wanted_type integer, level integer, floor integer, INOUT mark bigint, INOUT turn text, most integer, OUT jobs bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  tenants text[];
  share integer;
  round record;
begin
  if floor is not null then
    jobs := take_levels(wanted_type, level, floor, most);
    if jobs is not null then
      return;
    end if;
  end if;
  jobs := '{}';
  while most > 0 loop
    tenants := tenants_after(wanted_type, level, nullif(turn, ''), most);
    if turn <> '' and cardinality(tenants) < most then
      tenants := tenants || array(
        select next from unnest(tenants_after(wanted_type, level, null, most - cardinality(tenants))) next
        where next collate "C" >= turn);
    end if;
    exit when tenants = '{}';
    share := most / cardinality(tenants);
    -- Rows are locked only as the limit around them asks for them.
    select array_agg(job) as jobs, array_agg(place) as places, array_agg(place) filter (where job = final) as emptied,
      count(*) filter (where job = first) as opened, max(job) filter (where whose = '') as mark
    into round from unnest(tenants) whose, lateral (
      select place, ids[1] as first, ids[cardinality(ids)] as final, unnest(ids) as job from (
        select ctid as place, ready.jobs as ids from ready
        where (type, priority, tenant) = (wanted_type, level, whose) and last > case when whose = '' then mark else 0 end
        order by last limit share for update skip locked) run
      limit share) taken;
    exit when round.jobs is null;
    delete from ready where ctid = any(round.emptied);
    if round.opened > coalesce(cardinality(round.emptied), 0) then
      update ready set (jobs, last) = (
        select array_agg(id), max(id) from unnest(ready.jobs[cardinality(array_positions(round.places, ctid)) + 1:]) id)
      where ctid = any(round.places);
    end if;
    jobs := jobs || round.jobs;
    most := most - cardinality(round.jobs);
    mark := coalesce(round.mark, mark);
    turn := tenants[cardinality(tenants)];
    exit when cardinality(round.jobs) < share;
  end loop;
end $$;

CREATE FUNCTION leafwork.tell_callers(steps leafwork.step[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  callers bigint[];
begin
  with told as (
    insert into event (instance, wait, kind, data)
    select served.instance, served.id, 'thrown', data
    from unnest(steps) s, waits_of(array[s.instance]) served, unnest(thrown) with ordinality t (data, n)
    where thrown is not null order by s.instance, n returning instance)
  select array_agg(instance) into callers from told;
  return callers;
end $$;

CREATE FUNCTION leafwork.tenants_after(wanted_type integer, level integer, previous text, most integer) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
  first text collate "C";
begin
  if previous is null then
    first := (select tenant from ready where (type, priority) = (wanted_type, level) order by tenant desc limit 1);
  else
    first := (
      select tenant from ready where (type, priority) = (wanted_type, level) and tenant < previous order by tenant desc limit 1);
  end if;
  if coalesce(first, '') = '' then
    return array_remove(array[first], null);
  end if;
  return array(
    with recursive turn (tenant) as (
      select first
      union all
      select (select tenant from ready where (type, priority) = (wanted_type, level) and tenant < turn.tenant
        order by tenant desc limit 1)
      from turn where tenant <> '')
    select tenant from turn where tenant is not null limit most);
end $$;

CREATE FUNCTION leafwork.topic_lock(topic text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
  select hashtextextended('leafwork' || '.topic.' || topic, 0)
$$;

CREATE FUNCTION leafwork.tree_nodes(ids bigint[], countable integer) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return (
    select coalesce(json_agg(json_build_object(
      'id', id, 'type', (select name from named_index where index = type), 'name', name, 'state', state,
      'paused', finished_at is null and (paused or (select true from paused_type where type = job_status.type) is true),
      'parent_id', parent, 'root_id', root, 'tenant', nullif(tenant, ''), 'attempts', attempts - (returned is not null)::integer,
      'max_attempts', coalesce(max_attempts, (select max_attempts from task where type = job_status.type), 10),
      'error', coalesce(error, case when finished_at is null and attempts > 0 then (
        select error from failure where job = job_status.id order by failure.id desc limit 1) end),
      'progress', (select json_build_array(done, total) from progress where job = id),
      'args', (select left(substr(args, 1, 400), 160)),
      'children', children, 'uncounted', children >= countable,
      'pending', (select pending from waiting where job = id), 'failed', (select failed from waiting where job = id),
      'created_at', created_at, 'run_at', run_at, 'finished_at', finished_at,
      'started_at', last_run.claimed_at, 'worker', last_run.worker) order by id), '[]')
    from job_status, lateral (
      select case when has_children then (select count(*) from (select from children(id, 0) limit countable) child) else 0 end offset 0
    ) family (children)
    left join lateral (
      -- A job that returned a tree was reported when that tree was inserted.
      select * from stint_of(id, coalesce((select tree.created_at from job tree where tree.id = job_status.returned), finished_at))
      union all
      select claimed_at, (select worker.name from worker where worker.id = lease.worker) from lease
      where state = 'running' and job_status.id <@ jobs
      limit 1) last_run on true
    where id = any(ids));
end $$;

CREATE FUNCTION leafwork.try_gate(type integer) RETURNS boolean
    LANGUAGE sql
    AS $$
  select try_lock('type ' || type)
$$;

CREATE FUNCTION leafwork.try_lock(name text) RETURNS boolean
    LANGUAGE sql
    AS $$
  select pg_try_advisory_xact_lock(hashtextextended('leafwork' || '.' || name, 0))
$$;

CREATE FUNCTION leafwork.try_retry(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  perform retry_job(job_id);
  return true;
exception when sqlstate 'LW003' then
  return false;
end $$;

CREATE FUNCTION leafwork.type_names(kinds json) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
  return array(select distinct type from json_to_recordset(kinds) kind (type text));
end $$;

CREATE FUNCTION leafwork.unaccepted(jobs bigint[], accepted integer[]) RETURNS json
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
  if cardinality(accepted) = cardinality(jobs) then
    return '[]';
  end if;
  return to_json(array(select generate_subscripts(jobs, 1) except select unnest(accepted)));
end $$;

CREATE FUNCTION leafwork.unhold(jobs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  freed bigint[];
begin
  with gone as (delete from held where job = any(jobs) returning job) select array_agg(job) into freed from gone;
  perform offer(freed, 'group');
end $$;

CREATE FUNCTION leafwork.unknown_names(names text[]) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return array(
    select wanted from unnest(names) wanted
    where (select true from job_type where name = wanted) is null
      and wanted <> all(array['leafwork:process', 'leafwork:timer', 'leafwork:signal', 'leafwork:decision', 'io.camunda.zeebe:userTask', 'io.camunda:http-json:1', 'leafwork:python', 'leafwork:javascript', 'leafwork:message']::text[]));
end $$;

CREATE FUNCTION leafwork.unready(wanted bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  hit record;
  listed bigint[];
  missed bigint[];
  taken bigint;
  removed bigint[] := '{}';
begin
  for hit in
    select type, priority, tenant, last, array_agg(id) as ids from job, ready_row(type, priority, tenant, id)
    where id = any(wanted) group by 1, 2, 3, 4 order by 1, 2, 3, 4
  loop
    delete from ready where (type, priority, tenant, last) = (hit.type, hit.priority, hit.tenant, hit.last)
    returning jobs into listed;
    insert into ready select hit.type, hit.priority, max(id), hit.tenant, array_agg(id)
    from unnest(listed) id where id <> all(hit.ids) having count(*) > 0;
    missed := '{}';
    foreach taken in array hit.ids loop
      if taken = any(listed) then
        removed := array_append(removed, taken);
      else
        missed := array_append(missed, taken);
      end if;
    end loop;
    -- Somebody else has cut the row meanwhile. Its rest comes before the next row, or two cancels could deadlock.
    if missed <> '{}' then
      removed := removed || unready(missed);
    end if;
  end loop;
  return removed;
end $$;

CREATE FUNCTION leafwork.usable_index(wanted text) RETURNS TABLE(index integer)
    LANGUAGE sql STABLE
    AS $$
  select case
    when wanted <> all(array['leafwork:process', 'leafwork:timer', 'leafwork:signal', 'leafwork:decision', 'io.camunda.zeebe:userTask', 'io.camunda:http-json:1', 'leafwork:python', 'leafwork:javascript', 'leafwork:message']::text[]) then (select index from job_type where name = wanted
      and index + 0 not between 0 and cardinality(array['leafwork:process', 'leafwork:timer', 'leafwork:signal', 'leafwork:decision', 'io.camunda.zeebe:userTask', 'io.camunda:http-json:1', 'leafwork:python', 'leafwork:javascript', 'leafwork:message']::text[]) - 1)
    when (select true from job_type where index = array_position(array['leafwork:process', 'leafwork:timer', 'leafwork:signal', 'leafwork:decision', 'io.camunda.zeebe:userTask', 'io.camunda:http-json:1', 'leafwork:python', 'leafwork:javascript', 'leafwork:message']::text[], wanted) - 1) is null
      then array_position(array['leafwork:process', 'leafwork:timer', 'leafwork:signal', 'leafwork:decision', 'io.camunda.zeebe:userTask', 'io.camunda:http-json:1', 'leafwork:python', 'leafwork:javascript', 'leafwork:message']::text[], wanted) - 1 end
$$;

CREATE FUNCTION leafwork.usable_indexes(names text[]) RETURNS integer[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return array(select index from unnest(names) wanted, usable_index(wanted));
end $$;

CREATE TABLE leafwork.message (
    topic text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    message_id text,
    variables text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE FUNCTION leafwork.use_message(used leafwork.message, process_id text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  insert into message_use values (used.id, process_id, used.topic) on conflict do nothing;
  return found;
end $$;

CREATE FUNCTION leafwork.vouch(worker_id uuid, patience double precision) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
  update worker set seen_at = clock(), missed_at = null where id = worker_id and seen_at + lease / 4 < clock();
  return exists (
    select from revoked where revoked_at + seconds(patience) < clock()
    and (select worker from lease where id = revoked.lease) = worker_id);
end $$;

CREATE FUNCTION leafwork.waits_of(jobs bigint[]) RETURNS SETOF leafwork.wait
    LANGUAGE sql STABLE
    AS $$
  select served.* from job, lateral (select * from wait where (instance, id) = (job.parent, job.wait) offset 0) served
  where job.id = any(jobs)
$$;

CREATE FUNCTION leafwork.wake(instances bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  woken bigint[];
begin
  with gone as (delete from waiting where job = any(instances) returning job) select array_agg(job) into woken from gone;
  perform offer(woken, 'group');
end $$;

CREATE FUNCTION leafwork.watch(jobs bigint[]) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'leafwork', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
  live constant bigint[] := live_jobs(jobs);
begin
  insert into watched select id from unnest(live) id where (select true from watched where job = id) is null
  on conflict do nothing;
  return to_json(array(select unnest(jobs) except select unnest(live)));
end $$;

CREATE FUNCTION leafwork.withdraw(wanted bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
  unwanted constant int8multirange := id_set(wanted);
  leased bigint[];
begin
  delete from group_line where ctid = any(group_line_rows(wanted));
  delete from held where job = any(wanted);
  perform recall(wanted);
  leased := array(select job from lease, members(jobs * unwanted) where jobs && unwanted);
  perform free_groups(array(select unnest(wanted) except select unnest(leased)));
  return array(select id from job where id = any(leased) and not lingering);
end $$;

CREATE FUNCTION leafwork.write_nodes(forest leafwork.forest, ids bigint[], kinds leafwork.kind[], types integer[], declared integer[], tenants text[], hosts leafwork.job[], due timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  kind_of constant integer[] := forest.kind_of;
  parents constant integer[] := forest.parents;
  owners constant integer[] := forest.owners;
  now constant timestamptz := clock();
  names text[];
  priorities integer[];
  roots bigint[] := ids;
  pending integer[] := array_fill(0, array[cardinality(ids)]);
  paused boolean[];
  up integer;
begin
  if json_array_length(forest.names) > 0 then
    names := array(select json_array_elements_text(forest.names));
  end if;
  if array_remove(declared, null) <> '{}' or hosts <> '{}' then
    priorities := hand_down(
      array(select declared[unnest(kind_of)]), parents, owners, array(select nullif(priority, 0) from unnest(hosts)));
  end if;
  if hosts <> '{}' then
    paused := hand_down(
      array_fill(null::boolean, array[cardinality(ids)]), parents, owners,
      array(select nullif(host.paused, false) from unnest(hosts) host));
  end if;
  if 0 <> any(parents) then
    for node in 1 .. cardinality(ids) loop
      up := parents[node];
      if up > 0 and ids[node] is not null then
        pending[up] := pending[up] + 1;
        roots[node] := roots[up];
      elsif up < 0 then
        roots[node] := (hosts[owners[node]]).root;
      end if;
    end loop;
  end if;

  with written as (
    insert into job (
      id, root, parent, created_at, run_at, type, priority, has_children, paused, tenant, args, name,
      max_attempts, timeout, keep, unique_key, unique_for, group_key, limit_key, on_failure, deadline, trace)
    select
      id, roots[n], case when parent = 0 then null when parent > 0 then ids[parent] else (hosts[owners[n]]).id end,
      now, due_time(kind, due), type, coalesce(priorities[n], 0), pending[n] > 0, paused[n] is true,
      coalesce(tenants[n], ''), args, names[n], (kind).max_attempts, (kind).timeout, (kind).keep,
      scoped_key(tenants[n], (kind).unique_key), (kind).unique_for, (kind).group_key, (kind).limit_key,
      (kind).on_failure, coalesce((kind).deadline, date_part('epoch', (kind).deadline_at - now)), (kind).trace
    from (
      select id, parent, args, n, types[k] as type, kinds[k] as kind
      from (select unnest(ids), unnest(parents), unnest(kind_of), unnest(forest.args), generate_series(1, cardinality(ids)))
        node (id, parent, k, args, n)
      where id is not null offset 0
    ) node)
  insert into waiting
  select id, children, 0, coalesce((kinds[k]).deadline_at, now + seconds((kinds[k]).deadline))
  from (select unnest(ids), unnest(pending), unnest(kind_of) where 0 < any(pending)) node (id, children, k)
  where children > 0;
  if due > now or true = any(paused)
    or exists (select from unnest(kinds) where num_nonnulls(delay, run_at, group_key, limit_key) > 0)
  then
    perform offer(array(
      select id from (select unnest(ids), unnest(pending)) node (id, children) where children = 0 and id is not null));
  else
    perform make_leaves_ready(ids, pending, kind_of, types, priorities, tenants);
  end if;
end $$;

CREATE FUNCTION leafwork.write_rare_state(steps leafwork.step[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  insert into shared_value select v.key, s.instance, v.value from unnest(steps) s, unnest(shared) v;
  insert into frame select s.instance, f.id, f.body, f.tokens from unnest(steps) s, unnest(frames) f where f.tokens is not null
  on conflict (instance, id) do update set tokens = excluded.tokens;
  delete from frame where ctid = any(array(
    select (select ctid from frame where (instance, id) = (s.instance, f.id))
    from unnest(steps) s, unnest(frames) f where f.tokens is null));
  insert into item select s.instance, i.body, i.position, i.value from unnest(steps) s, unnest(items) i
  on conflict (instance, body, position) do update set value = excluded.value;
  delete from item where ctid = any(array(
    select ended.ctid from unnest(steps) s, unnest(ended_bodies) token,
    lateral (select ctid from item where (instance, body) = (s.instance, token) offset 0) ended));
end $$;

CREATE FUNCTION leafwork.write_state(steps leafwork.step[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  -- A step that fails must not end its instance, however often.
  update job set is_instance = true, has_children = true, on_failure = 'collect', attempts = 0, strikes = 0,
    max_attempts = 1000000000
  where id = any(array(select instance from unnest(steps))) and (not is_instance or attempts > 0 or strikes > 0);
  insert into instance select instance, coalesce(definition, 0), root from unnest(steps)
  on conflict (id) do update set root = excluded.root;
  insert into trail (instance, passed) select instance, trail from unnest(steps) where trail is not null;
  insert into variable select s.instance, v.scope, v.name, v.value from unnest(steps) s, unnest(variables) v
  on conflict (instance, scope, name) do update set value = excluded.value;
  delete from variable where ctid = any(array(
    select ended.ctid from unnest(steps) s, unnest(ended_scopes) token,
    lateral (select ctid from variable where (instance, scope) = (s.instance, token) offset 0) ended));
  steps := array(select s from unnest(steps) s where num_nonnulls(frames, items, ended_bodies, shared) > 0);
  if steps <> '{}' then
    perform write_rare_state(steps);
  end if;
end $$;

CREATE FUNCTION leafwork.yields(on_duplicate text, parent integer, childless boolean, required boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  select case
    when parent < 0 and required then false
    when on_duplicate = 'skip' and parent <> 0 then true
    else parent <= 0 and childless and on_duplicate is distinct from 'error'
  end
$$;

CREATE TABLE leafwork.activity (
    span integer NOT NULL,
    at timestamp with time zone NOT NULL,
    type integer NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    dead bigint NOT NULL,
    timed bigint NOT NULL,
    seconds double precision NOT NULL
)
WITH (fillfactor='70');

CREATE VIEW leafwork.activity_span AS
 SELECT "*VALUES*".column1 AS span,
    "*VALUES*".column2 AS kept
   FROM (VALUES (5,'00:10:00'::interval), (30,'01:00:00'::interval), (600,'1 day'::interval), (3600,'7 days'::interval)) "*VALUES*";

CREATE SEQUENCE leafwork.bell
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE SEQUENCE leafwork.job_type_index
    AS integer
    START WITH 1000
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE leafwork.job_type (
    index integer DEFAULT nextval('leafwork.job_type_index'::regclass) NOT NULL,
    name text NOT NULL,
    CONSTRAINT job_type_name_is_plain CHECK ((((length(name) >= 1) AND (length(name) <= 255)) AND (name !~ '[\x01-\x1f\x7f-\x9f]'::text)))
);

CREATE VIEW leafwork.collision AS
 SELECT stored.name,
    stored.index,
    taker.name AS now_means,
    (taker.index = stored.index) AS contested
   FROM leafwork.job_type stored,
    LATERAL ( SELECT reserved.index,
            reserved.name
           FROM ( SELECT 0 AS "?column?",
                    ''::text AS text
                  WHERE false
                UNION ALL
                 SELECT 0,
                    'leafwork:process'::text
                UNION ALL
                 SELECT 1,
                    'leafwork:timer'::text
                UNION ALL
                 SELECT 2,
                    'leafwork:signal'::text
                UNION ALL
                 SELECT 3,
                    'leafwork:decision'::text
                UNION ALL
                 SELECT 4,
                    'io.camunda.zeebe:userTask'::text
                UNION ALL
                 SELECT 5,
                    'io.camunda:http-json:1'::text
                UNION ALL
                 SELECT 6,
                    'leafwork:python'::text
                UNION ALL
                 SELECT 7,
                    'leafwork:javascript'::text
                UNION ALL
                 SELECT 8,
                    'leafwork:message'::text) reserved(index, name)
          WHERE ((reserved.index = stored.index) OR (reserved.name = stored.name))
          ORDER BY (reserved.index = stored.index) DESC
         LIMIT 1) taker;

CREATE VIEW leafwork.definition_record AS
 SELECT definition.key,
    definition.kind,
    definition.id,
    definition.version,
    definition.version_tag,
    definition.name,
    definition.filename,
    definition.digest,
    definition.fingerprint,
    definition.deployment,
    definition.deployed_at,
    definition.job_types,
    (definition.version = ( SELECT max(later.version) AS max
           FROM leafwork.definition later
          WHERE ((later.kind = definition.kind) AND (later.id = definition.id)))) AS latest
   FROM leafwork.definition;

CREATE TABLE leafwork.deployment (
    key bigint NOT NULL,
    definitions bigint[] NOT NULL
);

CREATE TABLE leafwork.event (
    instance bigint NOT NULL,
    id bigint NOT NULL,
    message bigint,
    wait integer,
    kind text NOT NULL,
    scopes integer[],
    data text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

ALTER TABLE leafwork.event ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME leafwork.event_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE leafwork.event_total (
    type integer NOT NULL,
    event leafwork.job_event NOT NULL,
    bucket integer NOT NULL,
    jobs bigint NOT NULL,
    seconds double precision NOT NULL
)
WITH (fillfactor='50');

CREATE TABLE leafwork.expiry (
    expires_at timestamp with time zone NOT NULL,
    id bigint NOT NULL,
    finished_at timestamp with time zone,
    jobs bigint[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');
ALTER TABLE ONLY leafwork.expiry ALTER COLUMN jobs SET STORAGE EXTERNAL;

ALTER TABLE leafwork.expiry ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME leafwork.expiry_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE leafwork.extension (
    lease bigint NOT NULL,
    job bigint NOT NULL,
    until timestamp with time zone NOT NULL
);

CREATE TABLE leafwork.failure (
    job bigint NOT NULL,
    id bigint NOT NULL,
    failed_at timestamp with time zone NOT NULL,
    attempt integer NOT NULL,
    error text NOT NULL,
    traceback text
);

ALTER TABLE leafwork.failure ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME leafwork.failure_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE leafwork.group_head (
    key text NOT NULL COLLATE pg_catalog."C",
    job bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.group_line (
    key text NOT NULL COLLATE pg_catalog."C",
    turn bigint NOT NULL,
    job bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.held (
    job bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE SEQUENCE leafwork.job_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE leafwork.incident (
    id bigint DEFAULT nextval('leafwork.job_id'::regclass) NOT NULL,
    instance bigint NOT NULL,
    job bigint,
    created_at timestamp with time zone NOT NULL,
    resolved_at timestamp with time zone,
    wait integer NOT NULL,
    token integer NOT NULL,
    retries_set boolean DEFAULT false NOT NULL,
    element text NOT NULL,
    kind text NOT NULL,
    message text NOT NULL
);

CREATE TABLE leafwork.instance (
    id bigint NOT NULL,
    definition bigint NOT NULL,
    root text
)
WITH (fillfactor='70');

CREATE VIEW leafwork.incident_record AS
 SELECT incident.id,
    incident.instance,
    definition.key AS definition_key,
    definition.id AS process,
    incident.element,
    leafwork.element_key(incident.instance, incident.token) AS element_key,
    incident.job,
    incident.kind,
    incident.message,
    incident.retries_set,
    incident.created_at,
    incident.resolved_at,
        CASE
            WHEN (incident.resolved_at IS NULL) THEN 'open'::text
            ELSE 'resolved'::text
        END AS state
   FROM ((leafwork.incident
     JOIN leafwork.instance ON ((instance.id = incident.instance)))
     JOIN leafwork.definition ON ((definition.key = instance.definition)));

CREATE TABLE leafwork.outcome (
    job bigint NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    state leafwork.job_state NOT NULL,
    result text,
    error text,
    cancelled_by bigint
);
ALTER TABLE ONLY leafwork.outcome ALTER COLUMN result SET STORAGE EXTERNAL;

CREATE VIEW leafwork.instance_record AS
 SELECT instance.id,
    definition.key AS definition_key,
    definition.id AS process,
    definition.name,
    definition.version,
    definition.version_tag,
        CASE
            WHEN (outcome.state IS NULL) THEN 'active'::text
            WHEN (outcome.state = 'succeeded'::leafwork.job_state) THEN 'completed'::text
            ELSE 'terminated'::text
        END AS state,
    (EXISTS ( SELECT
           FROM leafwork.incident
          WHERE ((incident.instance = instance.id) AND (incident.resolved_at IS NULL)))) AS has_incident,
    job.created_at AS started_at,
    outcome.finished_at,
        CASE
            WHEN (job.wait IS NOT NULL) THEN job.parent
            ELSE NULL::bigint
        END AS caller,
    ( SELECT leafwork.element_key(wait.instance, wait.scopes[1]) AS element_key
           FROM leafwork.wait
          WHERE ((wait.instance = job.parent) AND (wait.id = job.wait))) AS caller_element_key
   FROM (((leafwork.instance
     JOIN leafwork.definition ON ((definition.key = instance.definition)))
     JOIN leafwork.job ON ((job.id = instance.id)))
     LEFT JOIN leafwork.outcome ON ((outcome.job = instance.id)));

CREATE TABLE leafwork.key_line (
    type integer NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    rank integer NOT NULL,
    job bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.scheduled (
    type integer NOT NULL,
    run_at timestamp with time zone NOT NULL,
    job bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.waiting (
    job bigint NOT NULL,
    pending integer NOT NULL,
    failed integer NOT NULL,
    deadline timestamp with time zone
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE VIEW leafwork.job_status AS
 SELECT outcome.result,
    outcome.error,
    outcome.finished_at,
    outcome.cancelled_by,
    COALESCE(outcome.state, (
        CASE
            WHEN ( SELECT true AS bool
               FROM leafwork.waiting
              WHERE (waiting.job = job.id)) THEN 'waiting'::text
            WHEN ( SELECT true AS bool
               FROM leafwork.ready_row(job.type, job.priority, job.tenant, job.id) ready_row(last)) THEN 'ready'::text
            WHEN ( SELECT true AS bool
               FROM leafwork.group_line
              WHERE ((group_line.key = job.group_key) AND (group_line.turn = COALESCE(job.turn, job.id)))) THEN
            CASE
                WHEN (( SELECT true AS bool
                   FROM leafwork.group_head
                  WHERE (group_head.key = job.group_key)) OR (( SELECT line.job
                   FROM leafwork.group_line line
                  WHERE (line.key = job.group_key)
                  ORDER BY line.turn
                 LIMIT 1) <> job.id)) THEN 'blocked'::text
                WHEN (job.run_at > leafwork.clock()) THEN 'scheduled'::text
                ELSE 'ready'::text
            END
            WHEN (( SELECT true AS bool
               FROM leafwork.scheduled
              WHERE ((scheduled.type = job.type) AND (scheduled.run_at = job.run_at) AND (scheduled.job = job.id))) OR ( SELECT true AS bool
               FROM leafwork.held
              WHERE (held.job = job.id)) OR ( SELECT true AS bool
               FROM leafwork.key_line
              WHERE ((key_line.type = job.type) AND (key_line.key = job.limit_key) AND (key_line.rank = (- job.priority)) AND (key_line.job = job.id)))) THEN
            CASE
                WHEN (job.run_at > leafwork.clock()) THEN 'scheduled'::text
                ELSE 'ready'::text
            END
            ELSE 'running'::text
        END)::leafwork.job_state) AS state,
    job.id,
    job.root,
    job.parent,
    job.created_at,
    job.run_at,
    job.type,
    job.priority,
    job.attempts,
    job.strikes,
    job.has_children,
    job.paused,
    job.lingering,
    job.is_instance,
    job.tenant,
    job.args,
    job.name,
    job.max_attempts,
    job.timeout,
    job.keep,
    job.unique_key,
    job.unique_for,
    job.group_key,
    job.turn,
    job.limit_key,
    job.on_failure,
    job.deadline,
    job.first_due,
    job.trace,
    job.returned,
    job.wait
   FROM (leafwork.job
     LEFT JOIN LATERAL ( SELECT outcome_1.job,
            outcome_1.finished_at,
            outcome_1.state,
            outcome_1.result,
            outcome_1.error,
            outcome_1.cancelled_by
           FROM leafwork.outcome outcome_1
          WHERE (outcome_1.job = job.id)
         OFFSET 0) outcome ON (true))
  WHERE ((job.parent IS NULL) OR ( SELECT true AS bool
           FROM leafwork.job root
          WHERE (root.id = job.root)));

CREATE VIEW leafwork.named_index AS
 SELECT job_type.index,
    job_type.name
   FROM leafwork.job_type
UNION ALL
 SELECT reserved.index,
    reserved.name
   FROM ( SELECT 0 AS "?column?",
            ''::text AS text
          WHERE false
        UNION ALL
         SELECT 0,
            'leafwork:process'::text
        UNION ALL
         SELECT 1,
            'leafwork:timer'::text
        UNION ALL
         SELECT 2,
            'leafwork:signal'::text
        UNION ALL
         SELECT 3,
            'leafwork:decision'::text
        UNION ALL
         SELECT 4,
            'io.camunda.zeebe:userTask'::text
        UNION ALL
         SELECT 5,
            'io.camunda:http-json:1'::text
        UNION ALL
         SELECT 6,
            'leafwork:python'::text
        UNION ALL
         SELECT 7,
            'leafwork:javascript'::text
        UNION ALL
         SELECT 8,
            'leafwork:message'::text) reserved(index, name)
  WHERE (( SELECT true AS bool
           FROM leafwork.job_type
          WHERE (job_type.index = reserved.index)) IS NULL);

CREATE TABLE leafwork.paused_type (
    type integer NOT NULL
);

CREATE TABLE leafwork.task (
    type integer NOT NULL,
    queue text NOT NULL,
    priority integer,
    max_attempts integer,
    timeout double precision,
    keep double precision,
    concurrency integer,
    rate integer,
    period double precision,
    key_concurrency integer,
    key_rate integer,
    key_period double precision,
    wants_obituary boolean,
    backoff double precision
);

CREATE VIEW leafwork.jobs AS
 SELECT job.id,
    ( SELECT named_index.name
           FROM leafwork.named_index
          WHERE (named_index.index = job.type)) AS type,
    ( SELECT task.queue
           FROM leafwork.task
          WHERE (task.type = job.type)) AS queue,
    (found.state)::text AS state,
    ((job.finished_at IS NULL) AND (job.paused OR (( SELECT true AS bool
           FROM leafwork.paused_type
          WHERE (paused_type.type = job.type)) IS TRUE))) AS paused,
    job.parent AS parent_id,
    job.root AS root_id,
    job.name,
    (job.args)::json AS args,
        CASE
            WHEN (( SELECT (outcome.state = 'succeeded'::leafwork.job_state)
               FROM leafwork.outcome
              WHERE (outcome.job = job.parent)) IS NOT TRUE) THEN (job.result)::json
            ELSE NULL::json
        END AS result,
        CASE
            WHEN (job.finished_at IS NOT NULL) THEN job.error
            ELSE ( SELECT failure.error
               FROM leafwork.failure
              WHERE (failure.job = job.id)
              ORDER BY failure.id DESC
             LIMIT 1)
        END AS error,
    (job.attempts + (((found.state = ANY (ARRAY['running'::leafwork.job_state, 'succeeded'::leafwork.job_state])) AND (job.returned IS NULL)))::integer) AS attempt,
    job.priority,
    (NULLIF(job.tenant, ''::text) COLLATE "default") AS tenant,
    split_part(job.unique_key, chr(31), '-1'::integer) AS unique_key,
    job.group_key,
    job.limit_key,
    job.created_at,
    job.run_at,
    job.finished_at
   FROM leafwork.job_status job,
    LATERAL ( SELECT COALESCE(( SELECT outcome.state
                   FROM leafwork.outcome
                  WHERE (outcome.job = job.id)), leafwork.live_state(job.id)) AS "coalesce"
         OFFSET 0) found(state);

CREATE TABLE leafwork.key_pass (
    type integer NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    job bigint NOT NULL,
    started boolean DEFAULT false NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.knock (
    type integer NOT NULL,
    due timestamp with time zone NOT NULL,
    id bigint NOT NULL,
    size integer NOT NULL,
    keys text[] NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

ALTER TABLE leafwork.knock ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME leafwork.knock_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW leafwork.known_type AS
 SELECT reserved.index,
    reserved.name,
    true AS reserved
   FROM ( SELECT 0 AS "?column?",
            ''::text AS text
          WHERE false
        UNION ALL
         SELECT 0,
            'leafwork:process'::text
        UNION ALL
         SELECT 1,
            'leafwork:timer'::text
        UNION ALL
         SELECT 2,
            'leafwork:signal'::text
        UNION ALL
         SELECT 3,
            'leafwork:decision'::text
        UNION ALL
         SELECT 4,
            'io.camunda.zeebe:userTask'::text
        UNION ALL
         SELECT 5,
            'io.camunda:http-json:1'::text
        UNION ALL
         SELECT 6,
            'leafwork:python'::text
        UNION ALL
         SELECT 7,
            'leafwork:javascript'::text
        UNION ALL
         SELECT 8,
            'leafwork:message'::text) reserved(index, name)
UNION ALL
 SELECT job_type.index,
    job_type.name,
    false AS reserved
   FROM leafwork.job_type
  WHERE ((job_type.index <> ALL (ARRAY( SELECT reserved.index
           FROM ( SELECT 0 AS "?column?",
                    ''::text AS text
                  WHERE false
                UNION ALL
                 SELECT 0,
                    'leafwork:process'::text
                UNION ALL
                 SELECT 1,
                    'leafwork:timer'::text
                UNION ALL
                 SELECT 2,
                    'leafwork:signal'::text
                UNION ALL
                 SELECT 3,
                    'leafwork:decision'::text
                UNION ALL
                 SELECT 4,
                    'io.camunda.zeebe:userTask'::text
                UNION ALL
                 SELECT 5,
                    'io.camunda:http-json:1'::text
                UNION ALL
                 SELECT 6,
                    'leafwork:python'::text
                UNION ALL
                 SELECT 7,
                    'leafwork:javascript'::text
                UNION ALL
                 SELECT 8,
                    'leafwork:message'::text) reserved(index, name)))) AND (job_type.name <> ALL (ARRAY( SELECT reserved.name
           FROM ( SELECT 0 AS "?column?",
                    ''::text AS text
                  WHERE false
                UNION ALL
                 SELECT 0,
                    'leafwork:process'::text
                UNION ALL
                 SELECT 1,
                    'leafwork:timer'::text
                UNION ALL
                 SELECT 2,
                    'leafwork:signal'::text
                UNION ALL
                 SELECT 3,
                    'leafwork:decision'::text
                UNION ALL
                 SELECT 4,
                    'io.camunda.zeebe:userTask'::text
                UNION ALL
                 SELECT 5,
                    'io.camunda:http-json:1'::text
                UNION ALL
                 SELECT 6,
                    'leafwork:python'::text
                UNION ALL
                 SELECT 7,
                    'leafwork:javascript'::text
                UNION ALL
                 SELECT 8,
                    'leafwork:message'::text) reserved(index, name)))));

CREATE TABLE leafwork.lease (
    id bigint NOT NULL,
    worker uuid NOT NULL,
    claimed_at timestamp with time zone NOT NULL,
    limited_type integer,
    jobs int8multirange NOT NULL,
    review_at timestamp with time zone
)
WITH (fillfactor='50', toast_tuple_target='8000', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');
ALTER TABLE ONLY leafwork.lease ALTER COLUMN jobs SET STORAGE EXTERNAL;

CREATE TABLE leafwork.message_use (
    message bigint NOT NULL,
    process text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.obituary (
    type integer NOT NULL,
    job bigint NOT NULL,
    taken_until timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone NOT NULL
);

CREATE TABLE leafwork.ready (
    type integer NOT NULL,
    priority integer NOT NULL,
    last bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    jobs bigint[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.revoked (
    lease bigint NOT NULL,
    job bigint NOT NULL,
    revoked_at timestamp with time zone NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE VIEW leafwork.placement AS
 SELECT waiting.job,
    'waiting'::text AS place
   FROM leafwork.waiting
UNION ALL
 SELECT group_line.job,
    'group_line'::text AS place
   FROM leafwork.group_line
UNION ALL
 SELECT held.job,
    'held'::text AS place
   FROM leafwork.held
UNION ALL
 SELECT scheduled.job,
    'scheduled'::text AS place
   FROM leafwork.scheduled
UNION ALL
 SELECT key_line.job,
    'key_line'::text AS place
   FROM leafwork.key_line
UNION ALL
 SELECT unnest(ready.jobs) AS job,
    'ready'::text AS place
   FROM leafwork.ready
UNION ALL
 SELECT leased.job,
    'lease'::text AS place
   FROM leafwork.lease,
    LATERAL leafwork.members(lease.jobs) leased(job)
  WHERE (( SELECT true AS bool
           FROM leafwork.revoked
          WHERE ((revoked.lease = lease.id) AND (revoked.job = leased.job))) IS NULL);

CREATE TABLE leafwork.progress (
    job bigint NOT NULL,
    done bigint NOT NULL,
    total bigint
)
WITH (fillfactor='50');

CREATE TABLE leafwork.rate_use (
    type integer NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL,
    jobs integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.resource (
    digest text NOT NULL,
    content text NOT NULL
);

CREATE TABLE leafwork.worker (
    id uuid NOT NULL,
    name text NOT NULL,
    types text[] NOT NULL,
    schedules text[] NOT NULL,
    concurrency integer NOT NULL,
    lease interval NOT NULL,
    started_at timestamp with time zone NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    missed_at timestamp with time zone,
    starter uuid,
    term interval,
    lenient boolean DEFAULT false NOT NULL,
    tokenless boolean DEFAULT false NOT NULL
)
WITH (fillfactor='30');

CREATE VIEW leafwork.schedule_status AS
 SELECT schedule.name,
    schedule.digest,
    schedule.expression,
    schedule.tz,
    schedule.overlap,
    schedule.catch_up,
    schedule.paused,
    schedule.next_at,
    schedule.last_at,
    schedule.last_job,
    (EXISTS ( SELECT
           FROM leafwork.worker
          WHERE ((schedule.digest = ANY (worker.schedules)) AND (worker.missed_at IS NULL)))) AS active
   FROM leafwork.schedule;

CREATE TABLE leafwork.stint (
    ended_at timestamp with time zone NOT NULL,
    claimed_at timestamp with time zone NOT NULL,
    worker text,
    jobs int8multirange NOT NULL
)
WITH (toast_tuple_target='8000');
ALTER TABLE ONLY leafwork.stint ALTER COLUMN jobs SET STORAGE EXTERNAL;

CREATE VIEW leafwork.stock AS
 SELECT runs.type,
    'ready'::text AS state,
    runs.jobs,
    ( SELECT GREATEST(job.run_at,
                CASE
                    WHEN job.has_children THEN ( SELECT outcome.finished_at
                       FROM leafwork.outcome
                      WHERE (outcome.job = ( SELECT child.id
                               FROM leafwork.job child
                              WHERE ((ROW(child.parent, child.id) > ROW(runs.first, 0)) AND (child.parent <= runs.first))
                              ORDER BY child.parent DESC, child.id DESC
                             LIMIT 1)))
                    ELSE NULL::timestamp with time zone
                END) AS "greatest"
           FROM leafwork.job
          WHERE (job.id = runs.first)) AS oldest
   FROM ( SELECT ready.type,
            sum(cardinality(ready.jobs)) AS jobs,
            min(ready.jobs[1]) AS first
           FROM leafwork.ready
          GROUP BY ready.type) runs
UNION ALL
 SELECT timed.type,
        CASE
            WHEN timed.due THEN 'ready'::text
            ELSE 'scheduled'::text
        END AS state,
    count(*) AS jobs,
        CASE
            WHEN timed.due THEN min(timed.run_at)
            ELSE NULL::timestamp with time zone
        END AS oldest
   FROM ( SELECT scheduled.type,
            scheduled.run_at,
            (scheduled.run_at <= leafwork.clock()) AS due
           FROM leafwork.scheduled) timed
  GROUP BY timed.type, timed.due
UNION ALL
 SELECT lines.type,
    'ready'::text AS state,
    lines.jobs,
    ( SELECT job.run_at
           FROM leafwork.job
          WHERE (job.id = lines.first)) AS oldest
   FROM ( SELECT key_line.type,
            count(*) AS jobs,
            min(key_line.job) AS first
           FROM leafwork.key_line
          GROUP BY key_line.type) lines
UNION ALL
 SELECT ( SELECT job.type
           FROM leafwork.job
          WHERE (job.id = placed.job)) AS type,
    placed.state,
    count(*) AS jobs,
    NULL::timestamp with time zone AS oldest
   FROM ( SELECT waiting.job,
            'waiting'::text AS state
           FROM leafwork.waiting
        UNION ALL
         SELECT group_line.job,
            'blocked'::text
           FROM leafwork.group_line
        UNION ALL
         SELECT held.job,
            'paused_jobs'::text
           FROM leafwork.held
        UNION ALL
         SELECT placement.job,
            'running'::text
           FROM leafwork.placement
          WHERE (placement.place = 'lease'::text)
        UNION ALL
         SELECT outcome.job,
            'dead'::text
           FROM leafwork.outcome
          WHERE (outcome.state = 'dead'::leafwork.job_state)) placed
  GROUP BY ( SELECT job.type
           FROM leafwork.job
          WHERE (job.id = placed.job)), placed.state;

CREATE TABLE leafwork.tally (
    at timestamp with time zone NOT NULL,
    sample bigint NOT NULL,
    type integer NOT NULL,
    event leafwork.job_event NOT NULL,
    jobs integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.trail (
    instance bigint NOT NULL,
    id bigint NOT NULL,
    passed text NOT NULL
);

ALTER TABLE leafwork.trail ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME leafwork.trail_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE leafwork.unique_key (
    type integer NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    job bigint NOT NULL,
    until timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE leafwork.user_task (
    job bigint NOT NULL,
    instance bigint NOT NULL,
    form_key bigint,
    due_at timestamp with time zone,
    follow_up_at timestamp with time zone,
    token integer NOT NULL,
    priority integer NOT NULL,
    open boolean DEFAULT true NOT NULL,
    element text NOT NULL,
    name text NOT NULL,
    headers text NOT NULL,
    assignee text,
    candidate_groups text[] NOT NULL,
    candidate_users text[] NOT NULL,
    embedded_form text,
    external_form text
);

CREATE VIEW leafwork.user_task_record AS
 SELECT user_task.job AS id,
    user_task.instance,
    definition.key AS definition_key,
    definition.id AS process,
    definition.version,
    user_task.element,
    leafwork.element_key(user_task.instance, user_task.token) AS element_key,
    user_task.name,
    user_task.assignee,
    user_task.candidate_groups,
    user_task.candidate_users,
    user_task.due_at,
    user_task.follow_up_at,
    user_task.priority,
    user_task.form_key,
    user_task.external_form,
    (user_task.headers)::json AS headers,
    job.created_at,
    outcome.finished_at,
    user_task.open,
        CASE
            WHEN user_task.open THEN 'open'::text
            WHEN (outcome.state = 'succeeded'::leafwork.job_state) THEN 'completed'::text
            ELSE 'cancelled'::text
        END AS state
   FROM ((((leafwork.user_task
     JOIN leafwork.instance ON ((instance.id = user_task.instance)))
     JOIN leafwork.definition ON ((definition.key = instance.definition)))
     JOIN leafwork.job ON ((job.id = user_task.job)))
     LEFT JOIN leafwork.outcome ON ((outcome.job = user_task.job)));

CREATE VIEW leafwork.variable_value AS
 SELECT variable.instance,
    variable.scope,
    variable.name,
        CASE
            WHEN ((octet_length(variable.value) < 40) AND (variable.value ^@ '#'::text)) THEN ( SELECT shared.value
               FROM leafwork.shared_value shared
              WHERE (shared.key = variable.value))
            ELSE variable.value
        END AS value
   FROM leafwork.variable;

CREATE VIEW leafwork.variable_record AS
 SELECT (hashtextextended(concat_ws(' '::text, variable_value.instance, variable_value.scope, variable_value.name), (0)::bigint) & '9223372036854775807'::bigint) AS id,
    variable_value.instance,
    leafwork.element_key(variable_value.instance, variable_value.scope) AS scope_key,
    variable_value.name,
    variable_value.value
   FROM leafwork.variable_value;

CREATE TABLE leafwork.version (
    only_row boolean DEFAULT true NOT NULL,
    migrations integer NOT NULL,
    revision integer NOT NULL,
    digest text NOT NULL,
    CONSTRAINT version_only_row_check CHECK (only_row)
);

CREATE TABLE leafwork.watched (
    job bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate=off, vacuum_index_cleanup='on');

CREATE TABLE public.label (
    name text NOT NULL,
    value text NOT NULL
);

INSERT INTO leafwork.activity VALUES
	(30, '2027-01-02 10:01:30+00', 1000, 1, 0, 0, 1, 0.006152),
	(30, '2027-01-02 10:01:30+00', 1011, 1, 0, 0, 1, 0.003155),
	(3600, '2027-01-02 10:00:00+00', 4, 2, 0, 0, 0, 0),
	(30, '2027-01-02 10:01:30+00', 4, 2, 0, 0, 0, 0),
	(3600, '2027-01-02 10:00:00+00', 1008, 1, 0, 1, 1, 0.007164),
	(3600, '2027-01-02 10:00:00+00', 1000, 1, 0, 0, 1, 0.006152),
	(3600, '2027-01-02 10:00:00+00', 0, 1, 0, 0, 1, 0.009058),
	(30, '2027-01-02 10:01:30+00', 1001, 5, 0, 0, 5, 0.029447),
	(5, '2027-01-02 10:01:40+00', 1001, 5, 0, 0, 5, 0.029447),
	(30, '2027-01-02 10:01:30+00', 1015, 2, 0, 0, 2, 0.007103),
	(600, '2027-01-02 10:00:00+00', 1008, 1, 0, 1, 1, 0.007164),
	(30, '2027-01-02 10:01:30+00', 1008, 1, 0, 1, 1, 0.007164),
	(3600, '2027-01-02 10:00:00+00', 1003, 0, 1, 0, 0, 0),
	(600, '2027-01-02 10:00:00+00', 1003, 0, 1, 0, 0, 0),
	(5, '2027-01-02 10:01:40+00', 1000, 1, 0, 0, 1, 0.006152),
	(30, '2027-01-02 10:01:30+00', 3, 1, 0, 0, 1, 0.012614),
	(600, '2027-01-02 10:00:00+00', 0, 1, 0, 0, 1, 0.009058),
	(5, '2027-01-02 10:01:40+00', 1015, 2, 0, 0, 2, 0.007103),
	(3600, '2027-01-02 10:00:00+00', 1001, 5, 0, 0, 5, 0.029447),
	(600, '2027-01-02 10:00:00+00', 4, 2, 0, 0, 0, 0),
	(600, '2027-01-02 10:00:00+00', 1015, 2, 0, 0, 2, 0.007103),
	(600, '2027-01-02 10:00:00+00', 1000, 1, 0, 0, 1, 0.006152),
	(5, '2027-01-02 10:01:40+00', 3, 1, 0, 0, 1, 0.012614),
	(600, '2027-01-02 10:00:00+00', 1001, 5, 0, 0, 5, 0.029447),
	(5, '2027-01-02 10:01:40+00', 1008, 1, 0, 1, 1, 0.007164),
	(30, '2027-01-02 10:01:30+00', 1003, 0, 1, 0, 0, 0),
	(3600, '2027-01-02 10:00:00+00', 1015, 2, 0, 0, 2, 0.007103),
	(5, '2027-01-02 10:01:40+00', 1003, 0, 1, 0, 0, 0),
	(600, '2027-01-02 10:00:00+00', 1011, 1, 0, 0, 1, 0.003155),
	(5, '2027-01-02 10:01:40+00', 4, 2, 0, 0, 0, 0),
	(600, '2027-01-02 10:00:00+00', 3, 1, 0, 0, 1, 0.012614),
	(5, '2027-01-02 10:01:40+00', 1011, 1, 0, 0, 1, 0.003155),
	(5, '2027-01-02 10:01:40+00', 0, 1, 0, 0, 1, 0.009058),
	(3600, '2027-01-02 10:00:00+00', 1011, 1, 0, 0, 1, 0.003155),
	(30, '2027-01-02 10:01:30+00', 0, 1, 0, 0, 1, 0.009058),
	(3600, '2027-01-02 10:00:00+00', 3, 1, 0, 0, 1, 0.012614),
	(5, '2027-01-02 10:01:40+00', 1002, 0, 7, 4, 0, 0),
	(30, '2027-01-02 10:01:30+00', 1002, 0, 7, 4, 0, 0),
	(3600, '2027-01-02 10:00:00+00', 1002, 0, 7, 4, 0, 0),
	(600, '2027-01-02 10:00:00+00', 1002, 0, 7, 4, 0, 0);

INSERT INTO leafwork.definition VALUES
	(27, 'process', 'order', 1, NULL, 'Order', 'order.bpmn', 'a9295a97ba9d8ce1bf0d30115b53d65339d4e5521710014b0e5bab7131fe42c5', 'a9295a97ba9d8ce1bf0d30115b53d65339d4e5521710014b0e5bab7131fe42c5', 26, '2027-01-02 10:01:41.502453+00', '{leafwork:decision,io.camunda.zeebe:userTask,charge-card}'),
	(28, 'decision', 'discount', 1, NULL, 'Discount', 'discount.dmn', 'c7cba9dc8420eff3a6f4f6de7178006a1cea176929093910da3d7857b63902f8', 'c7cba9dc8420eff3a6f4f6de7178006a1cea176929093910da3d7857b63902f8', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(29, 'form', 'approval', 1, NULL, 'approval', 'approval.form', '47612cadee426ac8ab8fce0a0a3af61abed0a6ba47b6743057557f449c7cc354', '47612cadee426ac8ab8fce0a0a3af61abed0a6ba47b6743057557f449c7cc354', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(30, 'process', 'task', 1, NULL, '', 'task.bpmn', '25858d25dbdc9c2d6ad0c4064ccfaae8a50f4a3ed88889aeda988d1a1bcea38d', '25858d25dbdc9c2d6ad0c4064ccfaae8a50f4a3ed88889aeda988d1a1bcea38d', 26, '2027-01-02 10:01:41.502453+00', '{pack}'),
	(31, 'process', 'stamping', 1, NULL, '', 'stamping.bpmn', '395f821864f7b00ae067090946ec1c70d6163ae7a6a321234249cdef8cdc3f10', '395f821864f7b00ae067090946ec1c70d6163ae7a6a321234249cdef8cdc3f10', 26, '2027-01-02 10:01:41.502453+00', '{stamp}'),
	(32, 'process', 'timer', 1, NULL, '', 'timer.bpmn', '32045ed8d79e284581d9d10a9cdb2ac10f41c2ff3e81d9db0d924510856c3e2a', '32045ed8d79e284581d9d10a9cdb2ac10f41c2ff3e81d9db0d924510856c3e2a', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(33, 'process', 'message', 1, NULL, '', 'message.bpmn', '314ce821341df6f2cd1883f57ac36526f560f0f7e6d0e7dacdc02e488f353ddf', '314ce821341df6f2cd1883f57ac36526f560f0f7e6d0e7dacdc02e488f353ddf', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(34, 'process', 'signal', 1, NULL, '', 'signal.bpmn', 'f59fa4ed06c4cdec84837214b644fee5f2bd7cce355acbba1031b2906633ec3d', 'f59fa4ed06c4cdec84837214b644fee5f2bd7cce355acbba1031b2906633ec3d', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(35, 'process', 'greeting', 1, NULL, '', 'greeting.bpmn', 'b0453a4bd51a733804c5c3c8d3bac0846a0fff724c7329db954dcd2380459b19', 'b0453a4bd51a733804c5c3c8d3bac0846a0fff724c7329db954dcd2380459b19', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(36, 'process', 'call', 1, NULL, '', 'call.bpmn', '0abeceabb20214ca1767c40010554900f12398ce1cd9c96c4c5443d4dd2cbaf7', '0abeceabb20214ca1767c40010554900f12398ce1cd9c96c4c5443d4dd2cbaf7', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(37, 'process', 'incident', 1, NULL, '', 'incident.bpmn', '68ebeec42045f657e01e55cbc9196503829c07c03c8bd9d32471f8d62cf3c042', '68ebeec42045f657e01e55cbc9196503829c07c03c8bd9d32471f8d62cf3c042', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(38, 'process', 'thrower', 1, NULL, '', 'thrower.bpmn', '968a6715bb9f7884cd57bfe321ba9378d7e1bf2050295726958e8e150259c1da', '968a6715bb9f7884cd57bfe321ba9378d7e1bf2050295726958e8e150259c1da', 26, '2027-01-02 10:01:41.502453+00', '{pack}'),
	(39, 'process', 'catcher', 1, NULL, '', 'catcher.bpmn', '4ca74da2bc66271f9a3ea786708d03997f5b88fa8f5e884c5e6251ca6f1a9f74', '4ca74da2bc66271f9a3ea786708d03997f5b88fa8f5e884c5e6251ca6f1a9f74', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(40, 'process', 'long', 1, NULL, '', 'long.bpmn', 'ac8d546a8c261491bd6076fa1a8f9979eb222f9fea3b23cb4f08698186f31f3d', 'ac8d546a8c261491bd6076fa1a8f9979eb222f9fea3b23cb4f08698186f31f3d', 26, '2027-01-02 10:01:41.502453+00', '{}'),
	(41, 'process', 'parallel', 1, NULL, '', 'parallel.bpmn', '41db8cf64a36e9def5e85d0f06cd3ec66138ed2ef8c1f0d056684fc39ac8b92a', '41db8cf64a36e9def5e85d0f06cd3ec66138ed2ef8c1f0d056684fc39ac8b92a', 26, '2027-01-02 10:01:41.502453+00', '{io.camunda.zeebe:userTask}'),
	(42, 'process', 'sequential', 1, NULL, '', 'sequential.bpmn', 'eedd9e7a3e2d6cb35d93453bfe1b9e01348ccf20f11f5a8048f960705d814a69', 'eedd9e7a3e2d6cb35d93453bfe1b9e01348ccf20f11f5a8048f960705d814a69', 26, '2027-01-02 10:01:41.502453+00', '{io.camunda.zeebe:userTask}'),
	(43, 'process', 'join', 1, NULL, '', 'join.bpmn', '403b8a5132b7eb52a26b69be0983fdb017db6e9bf12dd935d54e695140f70412', '403b8a5132b7eb52a26b69be0983fdb017db6e9bf12dd935d54e695140f70412', 26, '2027-01-02 10:01:41.502453+00', '{noop,unbook,pack}'),
	(81, 'process', 'task', 2, NULL, '', 'task.bpmn', '0ce88dca1fb28d6dcec586ae3030610026a7ad2704d820e90035dab3a717a311', '0ce88dca1fb28d6dcec586ae3030610026a7ad2704d820e90035dab3a717a311', 80, '2027-01-02 10:01:41.592711+00', '{}');

INSERT INTO leafwork.deployment VALUES
	(26, '{27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43}'),
	(80, '{81}');

INSERT INTO leafwork.event OVERRIDING SYSTEM VALUE VALUES
	(55, 7, NULL, 3, 'done', NULL, NULL),
	(50, 8, 98, 3, 'caught', NULL, '{"amount":1}');

INSERT INTO leafwork.event_total VALUES
	(1002, 'dead', 1, 3, 0.004779),
	(1003, 'failed', 3, 1, 0.011128),
	(1008, 'dead', 0, 1, 0),
	(3, 'succeeded', 3, 1, 0.012614),
	(1001, 'succeeded', 1, 1, 0.001107),
	(1004, 'cancelled', 0, 1, 0),
	(1015, 'succeeded', 1, 1, 0.001081),
	(1001, 'succeeded', 3, 1, 0.010046),
	(4, 'succeeded', 0, 2, 0),
	(1008, 'succeeded', 2, 1, 0.007164),
	(1015, 'succeeded', 2, 1, 0.006022),
	(0, 'succeeded', 2, 1, 0.009058),
	(1002, 'failed', 1, 3, 0.004779),
	(1000, 'succeeded', 2, 1, 0.006152),
	(1011, 'succeeded', 1, 1, 0.003155),
	(1001, 'succeeded', 2, 3, 0.018294),
	(1002, 'failed', 3, 4, 0.057074),
	(1002, 'dead', 3, 1, 0.022614);

INSERT INTO leafwork.expiry OVERRIDING SYSTEM VALUE VALUES
	('2028-01-02 10:01:41.100617+00', 1, '2027-01-02 10:01:41.100617+00', '{1}'),
	('2027-01-03 10:01:41.104511+00', 2, '2027-01-02 10:01:41.104511+00', '{2}'),
	('2028-01-02 10:01:41.15438+00', 3, '2027-01-02 10:01:41.15438+00', '{15}'),
	('2028-01-02 10:01:41.611788+00', 4, '2027-01-02 10:01:41.611788+00', '{82}'),
	('2028-01-02 10:01:42.386675+00', 5, '2027-01-02 10:01:42.386675+00', '{89}'),
	('2028-01-02 10:01:42.414811+00', 6, '2027-01-02 10:01:42.414811+00', '{92}');

INSERT INTO leafwork.extension VALUES
	(-4821965306909638663, 85, '2027-02-01 10:01:41.745567+00');

INSERT INTO leafwork.failure OVERRIDING SYSTEM VALUE VALUES
	(4, 1, '2027-01-02 10:01:41.105593+00', 1, 'ValueError: not yet', 'Traceback (most recent call last):
  File "program.py", line 46, in flaky
    raise ValueError("not yet")
ValueError: not yet
'),
	(3, 2, '2027-01-02 10:01:41.107831+00', 1, 'ValueError: crack 1', 'Traceback (most recent call last):
  File "program.py", line 51, in fragile
    raise ValueError(f"crack {current().attempt}")
ValueError: crack 1
'),
	(3, 3, '2027-01-02 10:01:41.109479+00', 2, 'ValueError: crack 2', 'Traceback (most recent call last):
  File "program.py", line 51, in fragile
    raise ValueError(f"crack {current().attempt}")
ValueError: crack 2
'),
	(12, 4, '2027-01-02 10:01:41.140919+00', 1, 'ValueError: crack 1', 'Traceback (most recent call last):
  File "program.py", line 51, in fragile
    raise ValueError(f"crack {current().attempt}")
ValueError: crack 1
'),
	(21, 5, '2027-01-02 10:01:41.140919+00', 1, 'ValueError: crack 1', 'Traceback (most recent call last):
  File "program.py", line 51, in fragile
    raise ValueError(f"crack {current().attempt}")
ValueError: crack 1
'),
	(12, 6, '2027-01-02 10:01:41.14912+00', 2, 'ValueError: crack 2', 'Traceback (most recent call last):
  File "program.py", line 51, in fragile
    raise ValueError(f"crack {current().attempt}")
ValueError: crack 2
'),
	(21, 7, '2027-01-02 10:01:41.14912+00', 2, 'ValueError: crack 2', 'Traceback (most recent call last):
  File "program.py", line 51, in fragile
    raise ValueError(f"crack {current().attempt}")
ValueError: crack 2
'),
	(86, 8, '2027-01-02 10:01:41.794748+00', 1, 'gave up', NULL);

INSERT INTO leafwork.frame VALUES
	(56, 4, 2, '[{"id":4,"node":"check","parent":2,"frame":4,"phase":"wait","waits":{"7":{"purpose":"work"}},"position":2,"has_variables":true}]'),
	(56, 5, 2, '[{"id":5,"node":"check","parent":2,"frame":5,"phase":"wait","waits":{"8":{"purpose":"work"}},"position":3,"has_variables":true}]'),
	(54, 7, 2, '[{"id":7,"node":"weigh","parent":2,"frame":7,"phase":"wait","waits":{"8":{"purpose":"work"}},"position":3,"has_variables":true}]'),
	(57, 5, 2, '[{"id":5,"node":"check","parent":2,"frame":5,"phase":"wait","waits":{"6":{"purpose":"work"}},"position":2,"has_variables":true}]');

INSERT INTO leafwork.group_head VALUES
	('g', 87);

INSERT INTO leafwork.group_line VALUES
	('g', 90, 90),
	('new', 93, 93);

INSERT INTO leafwork.held VALUES
	(7);

INSERT INTO leafwork.incident VALUES
	(72, 51, NULL, '2027-01-02 10:01:41.545417+00', NULL, 3, 2, false, 'if', 'EXTRACT_VALUE_ERROR', 'The condition `fine` must be true or false, but is "perhaps".');

INSERT INTO leafwork.instance VALUES
	(44, 30, '{"tokens":[{"id":0,"node":"task","phase":"wait","children":[2]},{"id":2,"node":"pack","parent":0,"phase":"wait","waits":{"3":{"purpose":"event","event":"remind","timer":{"due":"2027-01-22T10:01:41.539734Z","every":"P20D","left":null}},"4":{"purpose":"work"}}}],"count":4}'),
	(45, 32, '{"tokens":[{"id":0,"node":"timer","phase":"wait","children":[2]},{"id":2,"node":"nap","parent":0,"phase":"wait","waits":{"3":{"purpose":"event","event":"nap","timer":{"due":"2027-02-01T10:01:41.539734Z","every":null,"left":0}}}}],"count":3}'),
	(46, 34, '{"tokens":[{"id":0,"node":"signal","phase":"wait","children":[2]},{"id":2,"node":"go","parent":0,"phase":"wait","waits":{"3":{"purpose":"event","event":"go"}}}],"count":3}'),
	(47, 36, '{"tokens":[{"id":0,"node":"call","phase":"wait","children":[2]},{"id":2,"node":"inner","parent":0,"phase":"wait","waits":{"3":{"purpose":"work"}}}],"count":3}'),
	(49, 33, '{"tokens":[{"id":0,"node":"message","phase":"wait","children":[2],"has_variables":true},{"id":2,"node":"paid","parent":0,"phase":"wait","waits":{"3":{"purpose":"event","event":"paid"}}}],"count":3}'),
	(50, 33, '{"tokens":[{"id":0,"node":"message","phase":"wait","children":[2],"has_variables":true},{"id":2,"node":"paid","parent":0,"phase":"wait","waits":{"3":{"purpose":"event","event":"paid"}}}],"count":3}'),
	(51, 37, '{"tokens":[{"id":0,"node":"incident","phase":"wait","children":[2],"has_variables":true},{"id":2,"node":"if","parent":0,"phase":"leave","waits":{"3":{"purpose":"incident"}}}],"count":3}'),
	(53, 39, '{"tokens":[{"id":0,"node":"catcher","phase":"wait","children":[2],"has_variables":true},{"id":2,"node":"inner","parent":0,"phase":"wait","waits":{"4":{"purpose":"work"}}}],"count":4}'),
	(55, 31, '{"tokens":[{"id":0,"node":"stamping","phase":"wait","children":[2]},{"id":2,"node":"stamp","parent":0,"phase":"wait","waits":{"3":{"purpose":"work"}}}],"count":3}'),
	(61, 30, '{"tokens":[{"id":0,"node":"task","phase":"wait","children":[2]},{"id":2,"node":"pack","parent":0,"phase":"wait","waits":{"3":{"purpose":"event","event":"remind","timer":{"due":"2027-01-22T10:01:41.563065Z","every":"P20D","left":null}},"4":{"purpose":"work"}}}],"count":4,"depth":1}'),
	(65, 38, '{"tokens":[{"id":0,"node":"thrower","phase":"wait","children":[2],"has_variables":true},{"id":2,"node":"pack","parent":0,"phase":"wait","waits":{"3":{"purpose":"work"}}}],"count":3,"catchers":[{"kind":"error","code":"torn","interrupting":true}],"depth":1}'),
	(48, 43, '{"tokens":[{"id":0,"node":"join","phase":"wait","children":[4],"arrived":{"book.meet":1},"undo":[{"activity":"book","handler":"unbook"}]},{"id":4,"node":"pack","parent":0,"phase":"wait","waits":{"6":{"purpose":"work"}}}],"count":6}'),
	(52, 27, '{"tokens":[{"id":0,"node":"order","phase":"wait","children":[5],"has_variables":true},{"id":5,"node":"approve","parent":0,"phase":"wait","waits":{"6":{"purpose":"event","event":"overdue","timer":{"due":"2027-01-04T10:01:41.570446Z","every":null,"left":0}},"7":{"purpose":"work"}}}],"count":7}'),
	(57, 42, '{"tokens":[{"id":0,"node":"sequential","phase":"wait","children":[2],"has_variables":true},{"id":2,"node":"check","parent":0,"phase":"wait","progress":{"total":3,"deferred":false,"started":2,"completed":1,"stored":true},"has_variables":true}],"count":6}'),
	(54, 40, '{"tokens":[{"id":0,"node":"long","phase":"wait","children":[2]},{"id":2,"node":"weigh","parent":0,"phase":"wait","progress":{"total":250,"deferred":true,"started":3,"completed":2,"stored":true},"has_variables":true}],"count":8}'),
	(82, 81, NULL),
	(56, 41, '{"tokens":[{"id":0,"node":"parallel","phase":"wait","children":[2],"has_variables":true},{"id":2,"node":"check","parent":0,"phase":"wait","progress":{"total":3,"deferred":false,"started":3,"completed":1,"stored":false},"has_variables":true}],"count":8}');

INSERT INTO leafwork.item VALUES
	(54, 2, 2, '2'),
	(54, 2, 3, '3'),
	(54, 2, 4, '4'),
	(54, 2, 5, '5'),
	(54, 2, 6, '6'),
	(54, 2, 7, '7'),
	(54, 2, 8, '8'),
	(54, 2, 9, '9'),
	(54, 2, 10, '10'),
	(54, 2, 11, '11'),
	(54, 2, 12, '12'),
	(54, 2, 13, '13'),
	(54, 2, 14, '14'),
	(54, 2, 15, '15'),
	(54, 2, 16, '16'),
	(54, 2, 17, '17'),
	(54, 2, 18, '18'),
	(54, 2, 19, '19'),
	(54, 2, 20, '20'),
	(54, 2, 21, '21'),
	(54, 2, 22, '22'),
	(54, 2, 23, '23'),
	(54, 2, 24, '24'),
	(54, 2, 25, '25'),
	(54, 2, 26, '26'),
	(54, 2, 27, '27'),
	(54, 2, 28, '28'),
	(54, 2, 29, '29'),
	(54, 2, 30, '30'),
	(54, 2, 31, '31'),
	(54, 2, 32, '32'),
	(54, 2, 33, '33'),
	(54, 2, 34, '34'),
	(54, 2, 35, '35'),
	(54, 2, 36, '36'),
	(54, 2, 37, '37'),
	(54, 2, 38, '38'),
	(54, 2, 39, '39'),
	(54, 2, 40, '40'),
	(54, 2, 41, '41'),
	(54, 2, 42, '42'),
	(54, 2, 43, '43'),
	(54, 2, 44, '44'),
	(54, 2, 45, '45'),
	(54, 2, 46, '46'),
	(54, 2, 47, '47'),
	(54, 2, 48, '48'),
	(54, 2, 49, '49'),
	(54, 2, 50, '50'),
	(54, 2, 51, '51'),
	(54, 2, 52, '52'),
	(54, 2, 53, '53'),
	(54, 2, 54, '54'),
	(54, 2, 55, '55'),
	(54, 2, 56, '56'),
	(54, 2, 57, '57'),
	(54, 2, 58, '58'),
	(54, 2, 59, '59'),
	(54, 2, 60, '60'),
	(54, 2, 61, '61'),
	(54, 2, 62, '62'),
	(54, 2, 63, '63'),
	(54, 2, 64, '64'),
	(54, 2, 65, '65'),
	(54, 2, 66, '66'),
	(54, 2, 67, '67'),
	(54, 2, 68, '68'),
	(54, 2, 69, '69'),
	(54, 2, 70, '70'),
	(54, 2, 71, '71'),
	(54, 2, 72, '72'),
	(54, 2, 73, '73'),
	(54, 2, 74, '74'),
	(54, 2, 75, '75'),
	(54, 2, 76, '76'),
	(54, 2, 77, '77'),
	(54, 2, 78, '78'),
	(54, 2, 79, '79'),
	(54, 2, 80, '80'),
	(54, 2, 81, '81'),
	(54, 2, 82, '82'),
	(54, 2, 83, '83'),
	(54, 2, 84, '84'),
	(54, 2, 85, '85'),
	(54, 2, 86, '86'),
	(54, 2, 87, '87'),
	(54, 2, 88, '88'),
	(54, 2, 89, '89'),
	(54, 2, 90, '90'),
	(54, 2, 91, '91'),
	(54, 2, 92, '92'),
	(54, 2, 93, '93'),
	(54, 2, 94, '94'),
	(54, 2, 95, '95'),
	(54, 2, 96, '96'),
	(54, 2, 97, '97'),
	(54, 2, 98, '98'),
	(54, 2, 99, '99'),
	(54, 2, 100, '100'),
	(54, 2, 101, '101'),
	(54, 2, 102, '102'),
	(54, 2, 103, '103'),
	(54, 2, 104, '104'),
	(54, 2, 105, '105'),
	(54, 2, 106, '106'),
	(54, 2, 107, '107'),
	(54, 2, 108, '108'),
	(54, 2, 109, '109'),
	(54, 2, 110, '110'),
	(54, 2, 111, '111'),
	(54, 2, 112, '112'),
	(54, 2, 113, '113'),
	(54, 2, 114, '114'),
	(54, 2, 115, '115'),
	(54, 2, 116, '116'),
	(54, 2, 117, '117'),
	(54, 2, 118, '118'),
	(54, 2, 119, '119'),
	(54, 2, 120, '120'),
	(54, 2, 121, '121'),
	(54, 2, 122, '122'),
	(54, 2, 123, '123'),
	(54, 2, 124, '124'),
	(54, 2, 125, '125'),
	(54, 2, 126, '126'),
	(54, 2, 127, '127'),
	(54, 2, 128, '128'),
	(54, 2, 129, '129'),
	(54, 2, 130, '130'),
	(54, 2, 131, '131'),
	(54, 2, 132, '132'),
	(54, 2, 133, '133'),
	(54, 2, 134, '134'),
	(54, 2, 135, '135'),
	(54, 2, 136, '136'),
	(54, 2, 137, '137'),
	(54, 2, 138, '138'),
	(54, 2, 139, '139'),
	(54, 2, 140, '140'),
	(54, 2, 141, '141'),
	(54, 2, 142, '142'),
	(54, 2, 143, '143'),
	(54, 2, 144, '144'),
	(54, 2, 145, '145'),
	(54, 2, 146, '146'),
	(54, 2, 147, '147'),
	(54, 2, 148, '148'),
	(54, 2, 149, '149'),
	(54, 2, 150, '150'),
	(54, 2, 151, '151'),
	(54, 2, 152, '152'),
	(54, 2, 153, '153'),
	(54, 2, 154, '154'),
	(54, 2, 155, '155'),
	(54, 2, 156, '156'),
	(54, 2, 157, '157'),
	(54, 2, 158, '158'),
	(54, 2, 159, '159'),
	(54, 2, 160, '160'),
	(54, 2, 161, '161'),
	(54, 2, 162, '162'),
	(54, 2, 163, '163'),
	(54, 2, 164, '164'),
	(54, 2, 165, '165'),
	(54, 2, 166, '166'),
	(54, 2, 167, '167'),
	(54, 2, 168, '168'),
	(54, 2, 169, '169'),
	(54, 2, 170, '170'),
	(54, 2, 171, '171'),
	(54, 2, 172, '172'),
	(54, 2, 173, '173'),
	(54, 2, 174, '174'),
	(54, 2, 175, '175'),
	(54, 2, 176, '176'),
	(54, 2, 177, '177'),
	(54, 2, 178, '178'),
	(54, 2, 179, '179'),
	(54, 2, 180, '180'),
	(54, 2, 181, '181'),
	(54, 2, 182, '182'),
	(54, 2, 183, '183'),
	(54, 2, 184, '184'),
	(54, 2, 185, '185'),
	(54, 2, 186, '186'),
	(54, 2, 187, '187'),
	(54, 2, 188, '188'),
	(54, 2, 189, '189'),
	(54, 2, 190, '190'),
	(54, 2, 191, '191'),
	(54, 2, 192, '192'),
	(54, 2, 193, '193'),
	(54, 2, 194, '194'),
	(54, 2, 195, '195'),
	(54, 2, 196, '196'),
	(54, 2, 197, '197'),
	(54, 2, 198, '198'),
	(54, 2, 199, '199'),
	(54, 2, 200, '200'),
	(54, 2, 201, '201'),
	(54, 2, 202, '202'),
	(54, 2, 203, '203'),
	(54, 2, 204, '204'),
	(54, 2, 205, '205'),
	(54, 2, 206, '206'),
	(54, 2, 207, '207'),
	(54, 2, 208, '208'),
	(54, 2, 209, '209'),
	(54, 2, 210, '210'),
	(54, 2, 211, '211'),
	(54, 2, 212, '212'),
	(54, 2, 213, '213'),
	(54, 2, 214, '214'),
	(54, 2, 215, '215'),
	(54, 2, 216, '216'),
	(54, 2, 217, '217'),
	(54, 2, 218, '218'),
	(54, 2, 219, '219'),
	(54, 2, 220, '220'),
	(54, 2, 221, '221'),
	(54, 2, 222, '222'),
	(54, 2, 223, '223'),
	(54, 2, 224, '224'),
	(54, 2, 225, '225'),
	(54, 2, 226, '226'),
	(54, 2, 227, '227'),
	(54, 2, 228, '228'),
	(54, 2, 229, '229'),
	(54, 2, 230, '230'),
	(54, 2, 231, '231'),
	(54, 2, 232, '232'),
	(54, 2, 233, '233'),
	(54, 2, 234, '234'),
	(54, 2, 235, '235'),
	(54, 2, 236, '236'),
	(54, 2, 237, '237'),
	(54, 2, 238, '238'),
	(54, 2, 239, '239'),
	(54, 2, 240, '240'),
	(54, 2, 241, '241'),
	(54, 2, 242, '242'),
	(54, 2, 243, '243'),
	(54, 2, 244, '244'),
	(54, 2, 245, '245'),
	(54, 2, 246, '246'),
	(54, 2, 247, '247'),
	(54, 2, 248, '248'),
	(54, 2, 249, '249'),
	(54, 2, 250, '250'),
	(57, 2, 2, '"b"'),
	(57, 2, 3, '"c"'),
	(54, 2, -1, '-1'),
	(54, 2, -2, '-2');

INSERT INTO leafwork.job VALUES
	(1, 1, NULL, '2027-01-02 10:01:41.056832+00', '2027-01-02 10:01:41.056832+00', 1000, 0, 0, 0, false, false, false, false, '', '{"parcel":{"label":"Größe ''L'' \\ 🍃\n","price":"10.50","sent_at":"2020-02-29T12:00:00Z","seal":"AP8="}}', NULL, NULL, NULL, 31536000, 'sent', 31536000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(2, 2, NULL, '2027-01-02 10:01:41.065292+00', '2027-01-02 10:01:41.065292+00', 1001, 0, 0, 0, false, false, false, false, '', '{"n":1}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(5, 5, NULL, '2027-01-02 10:01:41.067524+00', '2027-02-01 10:01:41.067524+00', 1000, 0, 0, 0, false, false, false, false, '', '{"parcel":{"label":"Größe ''L'' \\ 🍃\n","price":"10.50","sent_at":"2020-02-29T12:00:00Z","seal":"AP8="}}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(6, 6, NULL, '2027-01-02 10:01:41.068844+00', '2027-01-02 10:01:41.068844+00', 1004, 7, 0, 0, false, false, false, false, 'acme', '{"n":1}', NULL, NULL, 60, NULL, 'acmeone', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(7, 7, NULL, '2027-01-02 10:01:41.069799+00', '2027-01-02 10:01:41.069799+00', 1004, 0, 0, 0, false, true, false, false, '', '{"n":2}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(8, 8, NULL, '2027-01-02 10:01:41.07422+00', '2027-01-02 10:01:41.07422+00', 1005, 0, 0, 0, false, false, false, false, '', '{"n":3}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(9, 9, NULL, '2027-01-02 10:01:41.078477+00', '2027-01-02 10:01:41.078477+00', 1004, 0, 0, 0, false, false, false, false, '', '{"n": 4}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(4, 4, NULL, '2027-01-02 10:01:41.066943+00', '2027-02-01 10:01:41.105593+00', 1003, 0, 1, 0, false, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2027-01-02 10:01:41.066943+00', NULL, NULL, NULL),
	(3, 3, NULL, '2027-01-02 10:01:41.066181+00', '2027-01-02 10:01:41.109479+00', 1002, 0, 2, 0, false, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2027-01-02 10:01:41.066181+00', NULL, NULL, NULL),
	(10, 10, NULL, '2027-01-02 10:01:41.117754+00', '2027-01-02 10:01:41.117754+00', 1006, 0, 0, 0, true, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(11, 10, 10, '2027-01-02 10:01:41.117754+00', '2027-01-02 10:01:41.117754+00', 1001, 0, 0, 0, false, false, false, false, '', '{"n":2}', 'done', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(13, 10, 10, '2027-01-02 10:01:41.117754+00', '2027-01-02 10:01:41.117754+00', 1004, 0, 0, 0, false, false, false, false, '', '{"n":5}', 'left', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(15, 15, NULL, '2027-01-02 10:01:41.119452+00', '2027-01-02 10:01:41.119452+00', 1008, 0, 0, 0, true, false, false, false, '', '{}', NULL, NULL, NULL, 31536000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(16, 15, 15, '2027-01-02 10:01:41.119452+00', '2027-01-02 10:01:41.119452+00', 1001, 0, 0, 0, false, false, false, false, '', '{"n":1}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(17, 15, 15, '2027-01-02 10:01:41.119452+00', '2027-01-02 10:01:41.119452+00', 1001, 0, 0, 0, false, false, false, false, '', '{"n":2}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(18, 18, NULL, '2027-01-02 10:01:41.120056+00', '2027-01-02 10:01:41.120056+00', 1006, 0, 0, 0, true, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 2592000, NULL, NULL, NULL, NULL),
	(19, 18, 18, '2027-01-02 10:01:41.120056+00', '2027-01-02 10:01:41.120056+00', 1009, 0, 0, 0, false, false, false, false, '', '{}', 'late', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(20, 20, NULL, '2027-01-02 10:01:41.120709+00', '2027-01-02 10:01:41.120709+00', 1008, 0, 0, 0, true, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'abort', NULL, NULL, NULL, NULL, NULL),
	(22, 20, 20, '2027-01-02 10:01:41.120709+00', '2027-01-02 10:01:41.120709+00', 1004, 0, 0, 0, false, false, false, false, '', '{"n":6}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(82, 82, NULL, '2027-01-02 10:01:41.593712+00', '2027-01-02 10:01:41.593712+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"task","variables":{"version":2},"definition":81,"event":null}', NULL, 1000000000, NULL, 31536000, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(84, 84, NULL, '2027-01-02 10:01:41.628833+00', '2027-01-02 10:01:41.628833+00', 1017, 0, 0, 0, false, false, false, false, '', '{"n":7}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(23, 14, 14, '2027-01-02 10:01:41.142874+00', '2027-01-02 10:01:41.142874+00', 1008, 0, 0, 0, true, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(24, 14, 23, '2027-01-02 10:01:41.142874+00', '2027-01-02 10:01:41.142874+00', 1001, 0, 0, 0, false, false, false, false, '', '{"n":1}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(25, 14, 23, '2027-01-02 10:01:41.142874+00', '2027-01-02 10:01:41.142874+00', 1004, 0, 0, 0, false, false, false, false, '', '{"n":40}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(14, 14, NULL, '2027-01-02 10:01:41.11899+00', '2027-01-02 10:01:41.11899+00', 1007, 0, 1, 0, true, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'fail', NULL, NULL, NULL, 23, NULL),
	(12, 10, 10, '2027-01-02 10:01:41.117754+00', '2027-01-02 10:01:41.14912+00', 1002, 0, 2, 0, false, false, false, false, '', '{}', 'dead', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2027-01-02 10:01:41.117754+00', NULL, NULL, NULL),
	(21, 20, 20, '2027-01-02 10:01:41.120709+00', '2027-01-02 10:01:41.14912+00', 1002, 0, 2, 0, false, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2027-01-02 10:01:41.120709+00', NULL, NULL, NULL),
	(44, 44, NULL, '2027-01-02 10:01:41.507937+00', '2027-01-02 10:01:41.507937+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"task","variables":{},"definition":30,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(45, 45, NULL, '2027-01-02 10:01:41.509216+00', '2027-01-02 10:01:41.509216+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"timer","variables":{},"definition":32,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(46, 46, NULL, '2027-01-02 10:01:41.510219+00', '2027-01-02 10:01:41.510219+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"signal","variables":{},"definition":34,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(47, 47, NULL, '2027-01-02 10:01:41.511169+00', '2027-01-02 10:01:41.511169+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"call","variables":{},"definition":36,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(48, 48, NULL, '2027-01-02 10:01:41.512775+00', '2027-01-02 10:01:41.512775+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"join","variables":{},"definition":43,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(49, 49, NULL, '2027-01-02 10:01:41.513706+00', '2027-01-02 10:01:41.513706+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"message","variables":{"key":"awaited"},"definition":33,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(50, 50, NULL, '2027-01-02 10:01:41.514491+00', '2027-01-02 10:01:41.514491+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"message","variables":{"key":"delivered"},"definition":33,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(51, 51, NULL, '2027-01-02 10:01:41.515556+00', '2027-01-02 10:01:41.515556+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"incident","variables":{"fine":"perhaps"},"definition":37,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(52, 52, NULL, '2027-01-02 10:01:41.516892+00', '2027-01-02 10:01:41.516892+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"order","variables":{"total":2000},"definition":27,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(53, 53, NULL, '2027-01-02 10:01:41.517892+00', '2027-01-02 10:01:41.517892+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"catcher","variables":{"large":"long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long "},"definition":39,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(54, 54, NULL, '2027-01-02 10:01:41.519113+00', '2027-01-02 10:01:41.519113+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"long","variables":{},"definition":40,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(55, 55, NULL, '2027-01-02 10:01:41.519977+00', '2027-01-02 10:01:41.519977+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"stamping","variables":{},"definition":31,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(85, 85, NULL, '2027-01-02 10:01:41.651314+00', '2027-01-02 10:01:41.651314+00', 1017, 0, 0, 0, false, false, false, false, '', '{"n":8}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(87, 87, NULL, '2027-01-02 10:01:41.818101+00', '2027-01-02 10:01:41.818101+00', 1018, 0, 0, 0, false, false, false, false, '', '{"n":10}', NULL, NULL, NULL, NULL, NULL, NULL, 'g', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(91, 91, NULL, '2027-01-02 10:01:41.826338+00', '2027-01-02 10:01:41.826338+00', 1019, 0, 0, 0, false, false, false, false, '', '{"n":21}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'k', NULL, NULL, NULL, NULL, NULL, NULL),
	(89, 89, NULL, '2027-01-02 10:01:41.824862+00', '2027-01-02 10:01:41.824862+00', 1018, 0, 0, 0, false, false, true, false, '', '{"n":30}', NULL, NULL, NULL, 31536000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(56, 56, NULL, '2027-01-02 10:01:41.520859+00', '2027-01-02 10:01:41.520859+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"parallel","variables":{"items":["a","b","c"]},"definition":41,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(57, 57, NULL, '2027-01-02 10:01:41.52173+00', '2027-01-02 10:01:41.52173+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"sequential","variables":{"items":["a","b","c"]},"definition":42,"event":null}', NULL, 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, NULL),
	(58, 44, 44, '2027-01-02 10:01:41.545417+00', '2027-01-22 10:01:41.539734+00', 1, 0, 0, 0, false, false, false, false, '', '{}', 'remind', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 3),
	(59, 44, 44, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 1012, 0, 0, 0, false, false, false, false, '', '{}', 'pack', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4),
	(60, 45, 45, '2027-01-02 10:01:41.545417+00', '2027-02-01 10:01:41.539734+00', 1, 0, 0, 0, false, false, false, false, '', '{}', 'nap', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 3),
	(62, 48, 48, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 1011, 0, 0, 0, false, false, false, false, '', '{}', 'book', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 5),
	(63, 48, 48, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 1012, 0, 0, 0, false, false, false, false, '', '{}', 'pack', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 6),
	(64, 52, 52, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 3, 0, 0, 0, false, false, false, false, '', '{}', 'decide', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 3),
	(66, 54, 54, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 1015, 0, 0, 0, false, false, false, false, '', '{}', 'weigh', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4),
	(67, 55, 55, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 1013, 0, 0, 0, false, false, false, false, '', '{}', 'stamp', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 3),
	(68, 56, 56, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 4, 0, 0, 0, false, false, false, false, '', '{}', 'check', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 6),
	(69, 56, 56, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 4, 0, 0, 0, false, false, false, false, '', '{}', 'check', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 7),
	(70, 56, 56, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 4, 0, 0, 0, false, false, false, false, '', '{}', 'check', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 8),
	(71, 57, 57, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 4, 0, 0, 0, false, false, false, false, '', '{}', 'check', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4),
	(61, 47, 47, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"task","definition":30,"depth":1}', 'inner', 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, 3),
	(65, 53, 53, '2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.545417+00', 0, 0, 0, 0, true, false, false, true, '', '{"process":"thrower","shared":{"large":"#53.3"},"definition":38,"catchers":[{"kind":"error","code":"torn","interrupting":true}],"depth":1}', 'inner', 1000000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'collect', NULL, NULL, NULL, NULL, 4),
	(73, 47, 61, '2027-01-02 10:01:41.564655+00', '2027-01-22 10:01:41.563065+00', 1, 0, 0, 0, false, false, false, false, '', '{}', 'remind', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 3),
	(74, 47, 61, '2027-01-02 10:01:41.564655+00', '2027-01-02 10:01:41.564655+00', 1012, 0, 0, 0, false, false, false, false, '', '{}', 'pack', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4),
	(75, 53, 65, '2027-01-02 10:01:41.564655+00', '2027-01-02 10:01:41.564655+00', 1012, 0, 0, 0, false, false, false, false, '', '{}', 'pack', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 3),
	(76, 52, 52, '2027-01-02 10:01:41.572589+00', '2027-01-04 10:01:41.570446+00', 1, 0, 0, 0, false, false, false, false, '', '{}', 'overdue', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 6),
	(77, 52, 52, '2027-01-02 10:01:41.572589+00', '2027-01-02 10:01:41.572589+00', 4, 0, 0, 0, false, false, false, false, '', '{}', 'approve', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 7),
	(78, 54, 54, '2027-01-02 10:01:41.572589+00', '2027-01-02 10:01:41.572589+00', 1015, 0, 0, 0, false, false, false, false, '', '{}', 'weigh', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 6),
	(79, 54, 54, '2027-01-02 10:01:41.577414+00', '2027-01-02 10:01:41.577414+00', 1016, 0, 0, 0, false, false, false, false, '', '{}', 'weigh', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 8),
	(83, 57, 57, '2027-01-02 10:01:41.611788+00', '2027-01-02 10:01:41.611788+00', 4, 0, 0, 0, false, false, false, false, '', '{}', 'check', 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 6),
	(86, 86, NULL, '2027-01-02 10:01:41.678092+00', '2027-01-02 10:01:41.678092+00', 1002, 0, 1, 0, false, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2027-01-02 10:01:41.678092+00', NULL, NULL, NULL),
	(88, 88, NULL, '2027-01-02 10:01:41.820324+00', '2027-01-02 10:01:41.820324+00', 1019, 0, 0, 0, false, false, false, false, '', '{"n":20}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'k', NULL, NULL, NULL, NULL, NULL, NULL),
	(90, 90, NULL, '2027-01-02 10:01:41.82532+00', '2027-01-02 10:01:41.82532+00', 1018, 0, 0, 0, false, false, false, false, '', '{"n":11}', NULL, NULL, NULL, NULL, NULL, NULL, 'g', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(92, 92, NULL, '2027-01-02 10:01:42.41417+00', '2027-01-02 10:01:42.41417+00', 1004, 0, 0, 0, false, false, false, false, '', '{"n":9}', NULL, NULL, NULL, 31536000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(93, 93, NULL, '2027-01-02 10:01:42.415975+00', '2027-01-02 10:01:42.415975+00', 1004, 0, 0, 0, false, false, false, false, '', '{"n":12}', NULL, NULL, NULL, NULL, NULL, NULL, 'new', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(94, 94, NULL, '2027-01-02 10:01:42.417061+00', '2027-01-02 10:01:42.417061+00', 0, 0, 0, 0, false, false, false, false, '', '{"process":"task","variables":{"item":"crate"},"definition":30,"event":null}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'fail', NULL, NULL, NULL, NULL, NULL),
	(95, 95, NULL, '2027-01-02 10:01:42.418654+00', '2027-01-02 10:01:42.418654+00', 1008, 0, 0, 0, true, false, false, false, '', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(96, 95, 95, '2027-01-02 10:01:42.418654+00', '2027-01-02 10:01:42.418654+00', 1001, 0, 0, 0, false, false, false, false, '', '{"n":3}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(97, 95, 95, '2027-01-02 10:01:42.418654+00', '2027-01-02 10:01:42.418654+00', 1001, 0, 0, 0, false, false, false, false, '', '{"n":4}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);

INSERT INTO leafwork.job_type VALUES
	(1000, 'echo'),
	(1001, 'double'),
	(1002, 'fragile'),
	(1003, 'flaky'),
	(1004, 'later'),
	(1005, 'withheld'),
	(1006, 'describe'),
	(1007, 'grow'),
	(1008, 'total'),
	(1009, 'unserved'),
	(1010, 'charge-card'),
	(1011, 'noop'),
	(1012, 'pack'),
	(1013, 'stamp'),
	(1014, 'unbook'),
	(1015, 'weigh'),
	(1016, 'weigh-later'),
	(1017, 'remote'),
	(1018, 'slow'),
	(1019, 'limited');

INSERT INTO leafwork.key_line VALUES
	(1019, 'k', 0, 91);

INSERT INTO leafwork.key_pass VALUES
	(1019, 'k', 88, false);

INSERT INTO leafwork.knock OVERRIDING SYSTEM VALUE VALUES
	(1019, '2027-01-03 10:04:48+00', 5, 1, '{""}'),
	(-1, '1970-01-01 00:00:00+00', 6, 1, '{new}');

INSERT INTO leafwork.lease VALUES
	(-3627066275698080850, '551bc41b-604a-5a19-84a5-98f1307ac94b', '2027-01-02 10:01:41.699811+00', NULL, '{[84,85)}', '2027-01-02 10:01:42.199811+00'),
	(-4821965306909638663, 'b524db9b-b382-5331-ac98-17206833022d', '2027-01-02 10:01:41.72208+00', NULL, '{[85,86)}', '2027-01-02 10:01:42.22208+00'),
	(6049127475205876094, 'e5061fcd-3df7-430c-8c4a-7e45eacac422', '2027-01-02 10:01:42.106779+00', 1019, '{[88,89)}', NULL),
	(-2544887587146518047, 'e5061fcd-3df7-430c-8c4a-7e45eacac422', '2027-01-02 10:01:42.106779+00', NULL, '{[87,88),[89,90)}', NULL);

INSERT INTO leafwork.message VALUES
	('messagepaiddelivered', 98, '2028-01-02 10:01:42.419792+00', NULL, '{"amount":1}'),
	('messagepaidbuffered', 99, '2028-01-02 10:01:42.421782+00', 'm', '{"amount":2}');

INSERT INTO leafwork.message_use VALUES
	(98, 'message', 'messagepaiddelivered');

INSERT INTO leafwork.obituary VALUES
	(1002, 86, '1970-01-01 00:00:00+00');

INSERT INTO leafwork.outcome VALUES
	(1, '2027-01-02 10:01:41.100617+00', 'succeeded', '{"label":"Größe ''L'' \\ 🍃\n","price":"10.50","sent_at":"2020-02-29T12:00:00Z","seal":"AP8="}', NULL, NULL),
	(2, '2027-01-02 10:01:41.104511+00', 'succeeded', '2', NULL, NULL),
	(3, '2027-01-02 10:01:41.109479+00', 'dead', NULL, 'ValueError: crack 2', NULL),
	(11, '2027-01-02 10:01:41.13647+00', 'succeeded', '4', NULL, NULL),
	(16, '2027-01-02 10:01:41.13647+00', 'succeeded', '2', NULL, NULL),
	(17, '2027-01-02 10:01:41.13647+00', 'succeeded', '4', NULL, NULL),
	(24, '2027-01-02 10:01:41.148323+00', 'succeeded', '2', NULL, NULL),
	(12, '2027-01-02 10:01:41.14912+00', 'dead', NULL, 'ValueError: crack 2', NULL),
	(21, '2027-01-02 10:01:41.14912+00', 'dead', NULL, 'ValueError: crack 2', NULL),
	(22, '2027-01-02 10:01:41.14912+00', 'cancelled', NULL, 'Cancelled: another child of job 20 failed', 20),
	(20, '2027-01-02 10:01:41.14912+00', 'dead', NULL, 'ChildFailed: job 21 (fragile) is dead: ValueError: crack 2', NULL),
	(15, '2027-01-02 10:01:41.15438+00', 'succeeded', '6', NULL, NULL),
	(62, '2027-01-02 10:01:41.559187+00', 'succeeded', 'null', NULL, NULL),
	(66, '2027-01-02 10:01:41.562054+00', 'succeeded', '{"weight":-1}', NULL, NULL),
	(64, '2027-01-02 10:01:41.568646+00', 'succeeded', '0.1', NULL, NULL),
	(78, '2027-01-02 10:01:41.574979+00', 'succeeded', '{"weight":-2}', NULL, NULL),
	(68, '2027-01-02 10:01:41.585949+00', 'succeeded', '{"checked":"before"}', NULL, NULL),
	(71, '2027-01-02 10:01:41.58988+00', 'succeeded', '{"checked":"before"}', NULL, NULL),
	(82, '2027-01-02 10:01:41.611788+00', 'succeeded', '{"version":2}', NULL, NULL),
	(86, '2027-01-02 10:01:41.794748+00', 'dead', NULL, 'gave up', NULL),
	(89, '2027-01-02 10:01:42.386675+00', 'cancelled', NULL, 'Cancelled: on request', NULL),
	(67, '2027-01-02 10:01:42.405123+00', 'succeeded', '{"stamp":1}', NULL, NULL),
	(92, '2027-01-02 10:01:42.414811+00', 'cancelled', NULL, 'Cancelled: on request', NULL);

INSERT INTO leafwork.paused_type VALUES
	(1005);

INSERT INTO leafwork.progress VALUES
	(87, 1, 2),
	(88, 1, 2),
	(89, 1, 2);

INSERT INTO leafwork.rate_use VALUES
	(1019, '', '2027-01-03 10:04:48+00', 1);

INSERT INTO leafwork.ready VALUES
	(1004, 7, 6, 'acme', '{6}'),
	(1005, 0, 8, '', '{8}'),
	(1004, 0, 9, '', '{9}'),
	(1004, 0, 13, '', '{13}'),
	(1009, 0, 19, '', '{19}'),
	(1004, 0, 25, '', '{25}'),
	(1012, 0, 63, '', '{59,63}'),
	(1012, 0, 75, '', '{74,75}'),
	(1016, 0, 79, '', '{79}'),
	(0, 0, 55, '', '{55}'),
	(0, 0, 94, '', '{94}'),
	(1001, 0, 97, '', '{96,97}'),
	(0, 0, 50, '', '{50}');

INSERT INTO leafwork.resource VALUES
	('a9295a97ba9d8ce1bf0d30115b53d65339d4e5521710014b0e5bab7131fe42c5', 'PD94bWwgdmVyc2lvbj0iMS4wIiBlbmNvZGluZz0iVVRGLTgiPz4KPGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6YnBtbmRpPSJodHRwOi8vd3d3Lm9tZy5vcmcvc3BlYy9CUE1OLzIwMTAwNTI0L0RJIiB4bWxuczpkYz0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvREQvMjAxMDA1MjQvREMiIHhtbG5zOmRpPSJodHRwOi8vd3d3Lm9tZy5vcmcvc3BlYy9ERC8yMDEwMDUyNC9ESSIgeG1sbnM6eHNpPSJodHRwOi8vd3d3LnczLm9yZy8yMDAxL1hNTFNjaGVtYS1pbnN0YW5jZSIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIiB4bWxuczptb2RlbGVyPSJodHRwOi8vY2FtdW5kYS5vcmcvc2NoZW1hL21vZGVsZXIvMS4wIiBpZD0ib3JkZXJzIiB0YXJnZXROYW1lc3BhY2U9Imh0dHA6Ly9icG1uLmlvL3NjaGVtYS9icG1uIiBtb2RlbGVyOmV4ZWN1dGlvblBsYXRmb3JtPSJDYW11bmRhIENsb3VkIiBtb2RlbGVyOmV4ZWN1dGlvblBsYXRmb3JtVmVyc2lvbj0iOC44LjAiPgogIDxicG1uOnByb2Nlc3MgaWQ9Im9yZGVyIiBuYW1lPSJPcmRlciIgaXNFeGVjdXRhYmxlPSJ0cnVlIj4KICAgIDxicG1uOnN0YXJ0RXZlbnQgaWQ9InBsYWNlZCIgbmFtZT0iT3JkZXIgcGxhY2VkIiAvPgogICAgPGJwbW46YnVzaW5lc3NSdWxlVGFzayBpZD0iZGVjaWRlIiBuYW1lPSJEZWNpZGUgdGhlIGRpc2NvdW50Ij4KICAgICAgPGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+CiAgICAgICAgPHplZWJlOmNhbGxlZERlY2lzaW9uIGRlY2lzaW9uSWQ9ImRpc2NvdW50IiByZXN1bHRWYXJpYWJsZT0iZGlzY291bnQiIC8+CiAgICAgIDwvYnBtbjpleHRlbnNpb25FbGVtZW50cz4KICAgIDwvYnBtbjpidXNpbmVzc1J1bGVUYXNrPgogICAgPGJwbW46ZXhjbHVzaXZlR2F0ZXdheSBpZD0ibGFyZ2UiIG5hbWU9IkxhcmdlPyIgZGVmYXVsdD0ibGFyZ2UtY2hhcmdlIiAvPgogICAgPGJwbW46dXNlclRhc2sgaWQ9ImFwcHJvdmUiIG5hbWU9IkFwcHJvdmUgdGhlIG9yZGVyIj4KICAgICAgPGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+CiAgICAgICAgPHplZWJlOnVzZXJUYXNrIC8+CiAgICAgICAgPHplZWJlOmZvcm1EZWZpbml0aW9uIGZvcm1JZD0iYXBwcm92YWwiIC8+CiAgICAgICAgPHplZWJlOmFzc2lnbm1lbnREZWZpbml0aW9uIGNhbmRpZGF0ZUdyb3Vwcz0ic2FsZXMiIC8+CiAgICAgICAgPHplZWJlOnRhc2tTY2hlZHVsZSBkdWVEYXRlPSI9bm93KCkgKyBkdXJhdGlvbigmIzM0O1AxRCYjMzQ7KSIgLz4KICAgICAgPC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPgogICAgPC9icG1uOnVzZXJUYXNrPgogICAgPGJwbW46Ym91bmRhcnlFdmVudCBpZD0ib3ZlcmR1ZSIgbmFtZT0iVHdvIGRheXMiIGF0dGFjaGVkVG9SZWY9ImFwcHJvdmUiPgogICAgICA8YnBtbjp0aW1lckV2ZW50RGVmaW5pdGlvbj4KICAgICAgICA8YnBtbjp0aW1lRHVyYXRpb24geHNpOnR5cGU9ImJwbW46dEZvcm1hbEV4cHJlc3Npb24iPlAyRDwvYnBtbjp0aW1lRHVyYXRpb24+CiAgICAgIDwvYnBtbjp0aW1lckV2ZW50RGVmaW5pdGlvbj4KICAgIDwvYnBtbjpib3VuZGFyeUV2ZW50PgogICAgPGJwbW46ZXhjbHVzaXZlR2F0ZXdheSBpZD0idmVyZGljdCIgbmFtZT0iQXBwcm92ZWQ/IiBkZWZhdWx0PSJ2ZXJkaWN0LXJlamVjdGVkIiAvPgogICAgPGJwbW46c2VydmljZVRhc2sgaWQ9ImNoYXJnZSIgbmFtZT0iQ2hhcmdlIHRoZSBjYXJkIj4KICAgICAgPGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+CiAgICAgICAgPHplZWJlOnRhc2tEZWZpbml0aW9uIHR5cGU9ImNoYXJnZS1jYXJkIiAvPgogICAgICAgIDx6ZWViZTppb01hcHBpbmc+CiAgICAgICAgICA8emVlYmU6aW5wdXQgc291cmNlPSI9dG90YWwgKiAoMSAtIGRpc2NvdW50KSIgdGFyZ2V0PSJhbW91bnQiIC8+CiAgICAgICAgPC96ZWViZTppb01hcHBpbmc+CiAgICAgIDwvYnBtbjpleHRlbnNpb25FbGVtZW50cz4KICAgIDwvYnBtbjpzZXJ2aWNlVGFzaz4KICAgIDxicG1uOmJvdW5kYXJ5RXZlbnQgaWQ9ImRlY2xpbmVkIiBuYW1lPSJEZWNsaW5lZCIgYXR0YWNoZWRUb1JlZj0iY2hhcmdlIj4KICAgICAgPGJwbW46ZXJyb3JFdmVudERlZmluaXRpb24gZXJyb3JSZWY9ImNhcmQtZGVjbGluZWQiIC8+CiAgICA8L2JwbW46Ym91bmRhcnlFdmVudD4KICAgIDxicG1uOmVuZEV2ZW50IGlkPSJwYWlkIiBuYW1lPSJQYWlkIiAvPgogICAgPGJwbW46ZW5kRXZlbnQgaWQ9InVucGFpZCIgbmFtZT0iVW5wYWlkIiAvPgogICAgPGJwbW46ZW5kRXZlbnQgaWQ9InJlamVjdGVkIiBuYW1lPSJSZWplY3RlZCIgLz4KICAgIDxicG1uOnNlcXVlbmNlRmxvdyBpZD0icGxhY2VkLWRlY2lkZSIgc291cmNlUmVmPSJwbGFjZWQiIHRhcmdldFJlZj0iZGVjaWRlIiAvPgogICAgPGJwbW46c2VxdWVuY2VGbG93IGlkPSJkZWNpZGUtbGFyZ2UiIHNvdXJjZVJlZj0iZGVjaWRlIiB0YXJnZXRSZWY9ImxhcmdlIiAvPgogICAgPGJwbW46c2VxdWVuY2VGbG93IGlkPSJsYXJnZS1jaGFyZ2UiIG5hbWU9Im5vIiBzb3VyY2VSZWY9ImxhcmdlIiB0YXJnZXRSZWY9ImNoYXJnZSIgLz4KICAgIDxicG1uOnNlcXVlbmNlRmxvdyBpZD0ibGFyZ2UtYXBwcm92ZSIgbmFtZT0ieWVzIiBzb3VyY2VSZWY9ImxhcmdlIiB0YXJnZXRSZWY9ImFwcHJvdmUiPgogICAgICA8YnBtbjpjb25kaXRpb25FeHByZXNzaW9uIHhzaTp0eXBlPSJicG1uOnRGb3JtYWxFeHByZXNzaW9uIj49dG90YWwgJmd0Oz0gMTAwMDwvYnBtbjpjb25kaXRpb25FeHByZXNzaW9uPgogICAgPC9icG1uOnNlcXVlbmNlRmxvdz4KICAgIDxicG1uOnNlcXVlbmNlRmxvdyBpZD0iYXBwcm92ZS12ZXJkaWN0IiBzb3VyY2VSZWY9ImFwcHJvdmUiIHRhcmdldFJlZj0idmVyZGljdCIgLz4KICAgIDxicG1uOnNlcXVlbmNlRmxvdyBpZD0idmVyZGljdC1jaGFyZ2UiIG5hbWU9InllcyIgc291cmNlUmVmPSJ2ZXJkaWN0IiB0YXJnZXRSZWY9ImNoYXJnZSI+CiAgICAgIDxicG1uOmNvbmRpdGlvbkV4cHJlc3Npb24geHNpOnR5cGU9ImJwbW46dEZvcm1hbEV4cHJlc3Npb24iPj1hcHByb3ZlZDwvYnBtbjpjb25kaXRpb25FeHByZXNzaW9uPgogICAgPC9icG1uOnNlcXVlbmNlRmxvdz4KICAgIDxicG1uOnNlcXVlbmNlRmxvdyBpZD0idmVyZGljdC1yZWplY3RlZCIgbmFtZT0ibm8iIHNvdXJjZVJlZj0idmVyZGljdCIgdGFyZ2V0UmVmPSJyZWplY3RlZCIgLz4KICAgIDxicG1uOnNlcXVlbmNlRmxvdyBpZD0ib3ZlcmR1ZS1yZWplY3RlZCIgc291cmNlUmVmPSJvdmVyZHVlIiB0YXJnZXRSZWY9InJlamVjdGVkIiAvPgogICAgPGJwbW46c2VxdWVuY2VGbG93IGlkPSJjaGFyZ2UtcGFpZCIgc291cmNlUmVmPSJjaGFyZ2UiIHRhcmdldFJlZj0icGFpZCIgLz4KICAgIDxicG1uOnNlcXVlbmNlRmxvdyBpZD0iZGVjbGluZWQtdW5wYWlkIiBzb3VyY2VSZWY9ImRlY2xpbmVkIiB0YXJnZXRSZWY9InVucGFpZCIgLz4KICA8L2JwbW46cHJvY2Vzcz4KICA8YnBtbjplcnJvciBpZD0iY2FyZC1kZWNsaW5lZCIgbmFtZT0iRGVjbGluZWQiIGVycm9yQ29kZT0iZGVjbGluZWQiIC8+CiAgPGJwbW5kaTpCUE1ORGlhZ3JhbSBpZD0iZGlhZ3JhbSI+CiAgICA8YnBtbmRpOkJQTU5QbGFuZSBpZD0icGxhbmUiIGJwbW5FbGVtZW50PSJvcmRlciI+CiAgICAgIDxicG1uZGk6QlBNTlNoYXBlIGlkPSJwbGFjZWRfZGkiIGJwbW5FbGVtZW50PSJwbGFjZWQiPjxkYzpCb3VuZHMgeD0iMTUyIiB5PSIxODIiIHdpZHRoPSIzNiIgaGVpZ2h0PSIzNiIgLz48L2JwbW5kaTpCUE1OU2hhcGU+CiAgICAgIDxicG1uZGk6QlBNTlNoYXBlIGlkPSJkZWNpZGVfZGkiIGJwbW5FbGVtZW50PSJkZWNpZGUiPjxkYzpCb3VuZHMgeD0iMjQwIiB5PSIxNjAiIHdpZHRoPSIxMDAiIGhlaWdodD0iODAiIC8+PC9icG1uZGk6QlBNTlNoYXBlPgogICAgICA8YnBtbmRpOkJQTU5TaGFwZSBpZD0ibGFyZ2VfZGkiIGJwbW5FbGVtZW50PSJsYXJnZSIgaXNNYXJrZXJWaXNpYmxlPSJ0cnVlIj48ZGM6Qm91bmRzIHg9IjM5NSIgeT0iMTc1IiB3aWR0aD0iNTAiIGhlaWdodD0iNTAiIC8+PGJwbW5kaTpCUE1OTGFiZWw+PGRjOkJvdW5kcyB4PSIzOTIiIHk9IjE0OCIgd2lkdGg9IjU2IiBoZWlnaHQ9IjE0IiAvPjwvYnBtbmRpOkJQTU5MYWJlbD48L2JwbW5kaTpCUE1OU2hhcGU+CiAgICAgIDxicG1uZGk6QlBNTlNoYXBlIGlkPSJhcHByb3ZlX2RpIiBicG1uRWxlbWVudD0iYXBwcm92ZSI+PGRjOkJvdW5kcyB4PSI1MDAiIHk9IjI4MCIgd2lkdGg9IjEwMCIgaGVpZ2h0PSI4MCIgLz48L2JwbW5kaTpCUE1OU2hhcGU+CiAgICAgIDxicG1uZGk6QlBNTlNoYXBlIGlkPSJvdmVyZHVlX2RpIiBicG1uRWxlbWVudD0ib3ZlcmR1ZSI+PGRjOkJvdW5kcyB4PSI1NTIiIHk9IjM0MiIgd2lkdGg9IjM2IiBoZWlnaHQ9IjM2IiAvPjxicG1uZGk6QlBNTkxhYmVsPjxkYzpCb3VuZHMgeD0iNTA0IiB5PSIzODIiIHdpZHRoPSI1NiIgaGVpZ2h0PSIxNCIgLz48L2JwbW5kaTpCUE1OTGFiZWw+PC9icG1uZGk6QlBNTlNoYXBlPgogICAgICA8YnBtbmRpOkJQTU5TaGFwZSBpZD0idmVyZGljdF9kaSIgYnBtbkVsZW1lbnQ9InZlcmRpY3QiIGlzTWFya2VyVmlzaWJsZT0idHJ1ZSI+PGRjOkJvdW5kcyB4PSI2NTUiIHk9IjI5NSIgd2lkdGg9IjUwIiBoZWlnaHQ9IjUwIiAvPjxicG1uZGk6QlBNTkxhYmVsPjxkYzpCb3VuZHMgeD0iNzEyIiB5PSIzMTMiIHdpZHRoPSI1OCIgaGVpZ2h0PSIxNCIgLz48L2JwbW5kaTpCUE1OTGFiZWw+PC9icG1uZGk6QlBNTlNoYXBlPgogICAgICA8YnBtbmRpOkJQTU5TaGFwZSBpZD0iY2hhcmdlX2RpIiBicG1uRWxlbWVudD0iY2hhcmdlIj48ZGM6Qm91bmRzIHg9Ijc2MCIgeT0iMTYwIiB3aWR0aD0iMTAwIiBoZWlnaHQ9IjgwIiAvPjwvYnBtbmRpOkJQTU5TaGFwZT4KICAgICAgPGJwbW5kaTpCUE1OU2hhcGUgaWQ9ImRlY2xpbmVkX2RpIiBicG1uRWxlbWVudD0iZGVjbGluZWQiPjxkYzpCb3VuZHMgeD0iODEyIiB5PSIyMjIiIHdpZHRoPSIzNiIgaGVpZ2h0PSIzNiIgLz48YnBtbmRpOkJQTU5MYWJlbD48ZGM6Qm91bmRzIHg9Ijc3MiIgeT0iMjYyIiB3aWR0aD0iNDYiIGhlaWdodD0iMTQiIC8+PC9icG1uZGk6QlBNTkxhYmVsPjwvYnBtbmRpOkJQTU5TaGFwZT4KICAgICAgPGJwbW5kaTpCUE1OU2hhcGUgaWQ9InBhaWRfZGkiIGJwbW5FbGVtZW50PSJwYWlkIj48ZGM6Qm91bmRzIHg9IjkzMiIgeT0iMTgyIiB3aWR0aD0iMzYiIGhlaWdodD0iMzYiIC8+PC9icG1uZGk6QlBNTlNoYXBlPgogICAgICA8YnBtbmRpOkJQTU5TaGFwZSBpZD0idW5wYWlkX2RpIiBicG1uRWxlbWVudD0idW5wYWlkIj48ZGM6Qm91bmRzIHg9IjkzMiIgeT0iMjYyIiB3aWR0aD0iMzYiIGhlaWdodD0iMzYiIC8+PC9icG1uZGk6QlBNTlNoYXBlPgogICAgICA8YnBtbmRpOkJQTU5TaGFwZSBpZD0icmVqZWN0ZWRfZGkiIGJwbW5FbGVtZW50PSJyZWplY3RlZCI+PGRjOkJvdW5kcyB4PSI2NjIiIHk9IjQxMiIgd2lkdGg9IjM2IiBoZWlnaHQ9IjM2IiAvPjwvYnBtbmRpOkJQTU5TaGFwZT4KICAgICAgPGJwbW5kaTpCUE1ORWRnZSBpZD0icGxhY2VkLWRlY2lkZV9kaSIgYnBtbkVsZW1lbnQ9InBsYWNlZC1kZWNpZGUiPjxkaTp3YXlwb2ludCB4PSIxODgiIHk9IjIwMCIgLz48ZGk6d2F5cG9pbnQgeD0iMjQwIiB5PSIyMDAiIC8+PC9icG1uZGk6QlBNTkVkZ2U+CiAgICAgIDxicG1uZGk6QlBNTkVkZ2UgaWQ9ImRlY2lkZS1sYXJnZV9kaSIgYnBtbkVsZW1lbnQ9ImRlY2lkZS1sYXJnZSI+PGRpOndheXBvaW50IHg9IjM0MCIgeT0iMjAwIiAvPjxkaTp3YXlwb2ludCB4PSIzOTUiIHk9IjIwMCIgLz48L2JwbW5kaTpCUE1ORWRnZT4KICAgICAgPGJwbW5kaTpCUE1ORWRnZSBpZD0ibGFyZ2UtY2hhcmdlX2RpIiBicG1uRWxlbWVudD0ibGFyZ2UtY2hhcmdlIj48ZGk6d2F5cG9pbnQgeD0iNDQ1IiB5PSIyMDAiIC8+PGRpOndheXBvaW50IHg9Ijc2MCIgeT0iMjAwIiAvPjwvYnBtbmRpOkJQTU5FZGdlPgogICAgICA8YnBtbmRpOkJQTU5FZGdlIGlkPSJsYXJnZS1hcHByb3ZlX2RpIiBicG1uRWxlbWVudD0ibGFyZ2UtYXBwcm92ZSI+PGRpOndheXBvaW50IHg9IjQyMCIgeT0iMjI1IiAvPjxkaTp3YXlwb2ludCB4PSI0MjAiIHk9IjMyMCIgLz48ZGk6d2F5cG9pbnQgeD0iNTAwIiB5PSIzMjAiIC8+PC9icG1uZGk6QlBNTkVkZ2U+CiAgICAgIDxicG1uZGk6QlBNTkVkZ2UgaWQ9ImFwcHJvdmUtdmVyZGljdF9kaSIgYnBtbkVsZW1lbnQ9ImFwcHJvdmUtdmVyZGljdCI+PGRpOndheXBvaW50IHg9IjYwMCIgeT0iMzIwIiAvPjxkaTp3YXlwb2ludCB4PSI2NTUiIHk9IjMyMCIgLz48L2JwbW5kaTpCUE1ORWRnZT4KICAgICAgPGJwbW5kaTpCUE1ORWRnZSBpZD0idmVyZGljdC1jaGFyZ2VfZGkiIGJwbW5FbGVtZW50PSJ2ZXJkaWN0LWNoYXJnZSI+PGRpOndheXBvaW50IHg9IjY4MCIgeT0iMjk1IiAvPjxkaTp3YXlwb2ludCB4PSI2ODAiIHk9IjIyMCIgLz48ZGk6d2F5cG9pbnQgeD0iNzYwIiB5PSIyMjAiIC8+PC9icG1uZGk6QlBNTkVkZ2U+CiAgICAgIDxicG1uZGk6QlBNTkVkZ2UgaWQ9InZlcmRpY3QtcmVqZWN0ZWRfZGkiIGJwbW5FbGVtZW50PSJ2ZXJkaWN0LXJlamVjdGVkIj48ZGk6d2F5cG9pbnQgeD0iNjgwIiB5PSIzNDUiIC8+PGRpOndheXBvaW50IHg9IjY4MCIgeT0iNDEyIiAvPjwvYnBtbmRpOkJQTU5FZGdlPgogICAgICA8YnBtbmRpOkJQTU5FZGdlIGlkPSJvdmVyZHVlLXJlamVjdGVkX2RpIiBicG1uRWxlbWVudD0ib3ZlcmR1ZS1yZWplY3RlZCI+PGRpOndheXBvaW50IHg9IjU3MCIgeT0iMzc4IiAvPjxkaTp3YXlwb2ludCB4PSI1NzAiIHk9IjQzMCIgLz48ZGk6d2F5cG9pbnQgeD0iNjYyIiB5PSI0MzAiIC8+PC9icG1uZGk6QlBNTkVkZ2U+CiAgICAgIDxicG1uZGk6QlBNTkVkZ2UgaWQ9ImNoYXJnZS1wYWlkX2RpIiBicG1uRWxlbWVudD0iY2hhcmdlLXBhaWQiPjxkaTp3YXlwb2ludCB4PSI4NjAiIHk9IjIwMCIgLz48ZGk6d2F5cG9pbnQgeD0iOTMyIiB5PSIyMDAiIC8+PC9icG1uZGk6QlBNTkVkZ2U+CiAgICAgIDxicG1uZGk6QlBNTkVkZ2UgaWQ9ImRlY2xpbmVkLXVucGFpZF9kaSIgYnBtbkVsZW1lbnQ9ImRlY2xpbmVkLXVucGFpZCI+PGRpOndheXBvaW50IHg9IjgzMCIgeT0iMjU4IiAvPjxkaTp3YXlwb2ludCB4PSI4MzAiIHk9IjI4MCIgLz48ZGk6d2F5cG9pbnQgeD0iOTMyIiB5PSIyODAiIC8+PC9icG1uZGk6QlBNTkVkZ2U+CiAgICA8L2JwbW5kaTpCUE1OUGxhbmU+CiAgPC9icG1uZGk6QlBNTkRpYWdyYW0+CjwvYnBtbjpkZWZpbml0aW9ucz4K'),
	('c7cba9dc8420eff3a6f4f6de7178006a1cea176929093910da3d7857b63902f8', 'PD94bWwgdmVyc2lvbj0iMS4wIiBlbmNvZGluZz0iVVRGLTgiPz4KPGRlZmluaXRpb25zIHhtbG5zPSJodHRwczovL3d3dy5vbWcub3JnL3NwZWMvRE1OLzIwMTkxMTExL01PREVMLyIgeG1sbnM6ZG1uZGk9Imh0dHBzOi8vd3d3Lm9tZy5vcmcvc3BlYy9ETU4vMjAxOTExMTEvRE1OREkvIiB4bWxuczpkYz0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvRE1OLzIwMTgwNTIxL0RDLyIgaWQ9ImRpc2NvdW50cyIgbmFtZT0iRGlzY291bnRzIiBuYW1lc3BhY2U9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvMS4wL2RtbiI+CiAgPGRlY2lzaW9uIGlkPSJkaXNjb3VudCIgbmFtZT0iRGlzY291bnQiPgogICAgPGRlY2lzaW9uVGFibGUgaWQ9ImRpc2NvdW50LXRhYmxlIiBoaXRQb2xpY3k9IkZJUlNUIj4KICAgICAgPGlucHV0IGlkPSJ0b3RhbCIgbGFiZWw9IlRvdGFsIj4KICAgICAgICA8aW5wdXRFeHByZXNzaW9uIGlkPSJ0b3RhbC1leHByZXNzaW9uIiB0eXBlUmVmPSJudW1iZXIiPjx0ZXh0PnRvdGFsPC90ZXh0PjwvaW5wdXRFeHByZXNzaW9uPgogICAgICA8L2lucHV0PgogICAgICA8b3V0cHV0IGlkPSJyYXRlIiBsYWJlbD0iUmF0ZSIgbmFtZT0icmF0ZSIgdHlwZVJlZj0ibnVtYmVyIiAvPgogICAgICA8cnVsZSBpZD0ibGFyZ2UiPgogICAgICAgIDxpbnB1dEVudHJ5IGlkPSJsYXJnZS10b3RhbCI+PHRleHQ+Jmd0Oz0gMTAwMDwvdGV4dD48L2lucHV0RW50cnk+CiAgICAgICAgPG91dHB1dEVudHJ5IGlkPSJsYXJnZS1yYXRlIj48dGV4dD4wLjE8L3RleHQ+PC9vdXRwdXRFbnRyeT4KICAgICAgPC9ydWxlPgogICAgICA8cnVsZSBpZD0ibWVkaXVtIj4KICAgICAgICA8aW5wdXRFbnRyeSBpZD0ibWVkaXVtLXRvdGFsIj48dGV4dD4mZ3Q7PSAxMDA8L3RleHQ+PC9pbnB1dEVudHJ5PgogICAgICAgIDxvdXRwdXRFbnRyeSBpZD0ibWVkaXVtLXJhdGUiPjx0ZXh0PjAuMDU8L3RleHQ+PC9vdXRwdXRFbnRyeT4KICAgICAgPC9ydWxlPgogICAgICA8cnVsZSBpZD0ic21hbGwiPgogICAgICAgIDxpbnB1dEVudHJ5IGlkPSJzbWFsbC10b3RhbCI+PHRleHQ+LTwvdGV4dD48L2lucHV0RW50cnk+CiAgICAgICAgPG91dHB1dEVudHJ5IGlkPSJzbWFsbC1yYXRlIj48dGV4dD4wPC90ZXh0Pjwvb3V0cHV0RW50cnk+CiAgICAgIDwvcnVsZT4KICAgIDwvZGVjaXNpb25UYWJsZT4KICA8L2RlY2lzaW9uPgogIDxkbW5kaTpETU5EST4KICAgIDxkbW5kaTpETU5EaWFncmFtIGlkPSJkaWFncmFtIj4KICAgICAgPGRtbmRpOkRNTlNoYXBlIGlkPSJkaXNjb3VudC1zaGFwZSIgZG1uRWxlbWVudFJlZj0iZGlzY291bnQiPjxkYzpCb3VuZHMgeD0iMTYwIiB5PSIxMDAiIHdpZHRoPSIxODAiIGhlaWdodD0iODAiIC8+PC9kbW5kaTpETU5TaGFwZT4KICAgIDwvZG1uZGk6RE1ORGlhZ3JhbT4KICA8L2RtbmRpOkRNTkRJPgo8L2RlZmluaXRpb25zPgo='),
	('47612cadee426ac8ab8fce0a0a3af61abed0a6ba47b6743057557f449c7cc354', 'ewogICJpZCI6ICJhcHByb3ZhbCIsCiAgInR5cGUiOiAiZGVmYXVsdCIsCiAgInNjaGVtYVZlcnNpb24iOiAxNiwKICAiY29tcG9uZW50cyI6IFsKICAgIHsgImlkIjogImFwcHJvdmVkIiwgInR5cGUiOiAiY2hlY2tib3giLCAia2V5IjogImFwcHJvdmVkIiwgImxhYmVsIjogIkFwcHJvdmUgdGhpcyBvcmRlciIgfSwKICAgIHsgImlkIjogIm5vdGUiLCAidHlwZSI6ICJ0ZXh0YXJlYSIsICJrZXkiOiAibm90ZSIsICJsYWJlbCI6ICJOb3RlIiB9CiAgXQp9Cg=='),
	('25858d25dbdc9c2d6ad0c4064ccfaae8a50f4a3ed88889aeda988d1a1bcea38d', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0idGFzayIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46c2VydmljZVRhc2sgaWQ9InBhY2siPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjx6ZWViZTp0YXNrRGVmaW5pdGlvbiB0eXBlPSJwYWNrIj48L3plZWJlOnRhc2tEZWZpbml0aW9uPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c2VydmljZVRhc2s+PGJwbW46Ym91bmRhcnlFdmVudCBpZD0icmVtaW5kIiBhdHRhY2hlZFRvUmVmPSJwYWNrIiBjYW5jZWxBY3Rpdml0eT0iZmFsc2UiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48YnBtbjp0aW1lckV2ZW50RGVmaW5pdGlvbj48YnBtbjp0aW1lQ3ljbGU+Ui9QMjBEPC9icG1uOnRpbWVDeWNsZT48L2JwbW46dGltZXJFdmVudERlZmluaXRpb24+PC9icG1uOmJvdW5kYXJ5RXZlbnQ+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQucGFjayIgc291cmNlUmVmPSJzdGFydCIgdGFyZ2V0UmVmPSJwYWNrIj48L2JwbW46c2VxdWVuY2VGbG93PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0icGFjay5lbmQiIHNvdXJjZVJlZj0icGFjayIgdGFyZ2V0UmVmPSJlbmQiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46ZW5kRXZlbnQgaWQ9ImVuZDIiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZW5kRXZlbnQ+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJyZW1pbmQuZW5kMiIgc291cmNlUmVmPSJyZW1pbmQiIHRhcmdldFJlZj0iZW5kMiI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPC9icG1uOmRlZmluaXRpb25zPg=='),
	('395f821864f7b00ae067090946ec1c70d6163ae7a6a321234249cdef8cdc3f10', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0ic3RhbXBpbmciIGlzRXhlY3V0YWJsZT0idHJ1ZSI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOnNlcnZpY2VUYXNrIGlkPSJzdGFtcCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PHplZWJlOnRhc2tEZWZpbml0aW9uIHR5cGU9InN0YW1wIj48L3plZWJlOnRhc2tEZWZpbml0aW9uPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c2VydmljZVRhc2s+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQuc3RhbXAiIHNvdXJjZVJlZj0ic3RhcnQiIHRhcmdldFJlZj0ic3RhbXAiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJzdGFtcC5lbmQiIHNvdXJjZVJlZj0ic3RhbXAiIHRhcmdldFJlZj0iZW5kIj48L2JwbW46c2VxdWVuY2VGbG93PjwvYnBtbjpwcm9jZXNzPgo8L2JwbW46ZGVmaW5pdGlvbnM+'),
	('32045ed8d79e284581d9d10a9cdb2ac10f41c2ff3e81d9db0d924510856c3e2a', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0idGltZXIiIGlzRXhlY3V0YWJsZT0idHJ1ZSI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOmludGVybWVkaWF0ZUNhdGNoRXZlbnQgaWQ9Im5hcCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOnRpbWVyRXZlbnREZWZpbml0aW9uPjxicG1uOnRpbWVEdXJhdGlvbj5QMzBEPC9icG1uOnRpbWVEdXJhdGlvbj48L2JwbW46dGltZXJFdmVudERlZmluaXRpb24+PC9icG1uOmludGVybWVkaWF0ZUNhdGNoRXZlbnQ+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQubmFwIiBzb3VyY2VSZWY9InN0YXJ0IiB0YXJnZXRSZWY9Im5hcCI+PC9icG1uOnNlcXVlbmNlRmxvdz48YnBtbjpzZXF1ZW5jZUZsb3cgaWQ9Im5hcC5lbmQiIHNvdXJjZVJlZj0ibmFwIiB0YXJnZXRSZWY9ImVuZCI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPC9icG1uOmRlZmluaXRpb25zPg=='),
	('314ce821341df6f2cd1883f57ac36526f560f0f7e6d0e7dacdc02e488f353ddf', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0ibWVzc2FnZSIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46aW50ZXJtZWRpYXRlQ2F0Y2hFdmVudCBpZD0icGFpZCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOm1lc3NhZ2VFdmVudERlZmluaXRpb24gbWVzc2FnZVJlZj0ibWVzc2FnZS1wYWlkIj48L2JwbW46bWVzc2FnZUV2ZW50RGVmaW5pdGlvbj48L2JwbW46aW50ZXJtZWRpYXRlQ2F0Y2hFdmVudD48YnBtbjpzdGFydEV2ZW50IGlkPSJzdGFydCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpzdGFydEV2ZW50PjxicG1uOmVuZEV2ZW50IGlkPSJlbmQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZW5kRXZlbnQ+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJzdGFydC5wYWlkIiBzb3VyY2VSZWY9InN0YXJ0IiB0YXJnZXRSZWY9InBhaWQiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJwYWlkLmVuZCIgc291cmNlUmVmPSJwYWlkIiB0YXJnZXRSZWY9ImVuZCI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPGJwbW46bWVzc2FnZSBpZD0ibWVzc2FnZS1wYWlkIiBuYW1lPSJwYWlkIiBtZXNzYWdlQ29kZT0icGFpZCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PHplZWJlOnN1YnNjcmlwdGlvbiBjb3JyZWxhdGlvbktleT0iPWtleSI+PC96ZWViZTpzdWJzY3JpcHRpb24+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjptZXNzYWdlPjwvYnBtbjpkZWZpbml0aW9ucz4='),
	('f59fa4ed06c4cdec84837214b644fee5f2bd7cce355acbba1031b2906633ec3d', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0ic2lnbmFsIiBpc0V4ZWN1dGFibGU9InRydWUiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48YnBtbjppbnRlcm1lZGlhdGVDYXRjaEV2ZW50IGlkPSJnbyI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOnNpZ25hbEV2ZW50RGVmaW5pdGlvbiBzaWduYWxSZWY9InNpZ25hbC1nbyI+PC9icG1uOnNpZ25hbEV2ZW50RGVmaW5pdGlvbj48L2JwbW46aW50ZXJtZWRpYXRlQ2F0Y2hFdmVudD48YnBtbjpzdGFydEV2ZW50IGlkPSJzdGFydCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpzdGFydEV2ZW50PjxicG1uOmVuZEV2ZW50IGlkPSJlbmQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZW5kRXZlbnQ+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJzdGFydC5nbyIgc291cmNlUmVmPSJzdGFydCIgdGFyZ2V0UmVmPSJnbyI+PC9icG1uOnNlcXVlbmNlRmxvdz48YnBtbjpzZXF1ZW5jZUZsb3cgaWQ9ImdvLmVuZCIgc291cmNlUmVmPSJnbyIgdGFyZ2V0UmVmPSJlbmQiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PC9icG1uOnByb2Nlc3M+CjxicG1uOnNpZ25hbCBpZD0ic2lnbmFsLWdvIiBuYW1lPSJnbyIgc2lnbmFsQ29kZT0iZ28iPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c2lnbmFsPjwvYnBtbjpkZWZpbml0aW9ucz4='),
	('b0453a4bd51a733804c5c3c8d3bac0846a0fff724c7329db954dcd2380459b19', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0iZ3JlZXRpbmciIGlzRXhlY3V0YWJsZT0idHJ1ZSI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOnN0YXJ0RXZlbnQgaWQ9InN0YXJ0IiBpc0ludGVycnVwdGluZz0idHJ1ZSI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOm1lc3NhZ2VFdmVudERlZmluaXRpb24gbWVzc2FnZVJlZj0ibWVzc2FnZS1oZWxsbyI+PC9icG1uOm1lc3NhZ2VFdmVudERlZmluaXRpb24+PC9icG1uOnN0YXJ0RXZlbnQ+PGJwbW46ZW5kRXZlbnQgaWQ9ImVuZCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjplbmRFdmVudD48YnBtbjpzZXF1ZW5jZUZsb3cgaWQ9InN0YXJ0LmVuZCIgc291cmNlUmVmPSJzdGFydCIgdGFyZ2V0UmVmPSJlbmQiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PC9icG1uOnByb2Nlc3M+CjxicG1uOm1lc3NhZ2UgaWQ9Im1lc3NhZ2UtaGVsbG8iIG5hbWU9ImhlbGxvIiBtZXNzYWdlQ29kZT0iaGVsbG8iPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjx6ZWViZTpzdWJzY3JpcHRpb24gY29ycmVsYXRpb25LZXk9Ij1rZXkiPjwvemVlYmU6c3Vic2NyaXB0aW9uPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46bWVzc2FnZT48L2JwbW46ZGVmaW5pdGlvbnM+'),
	('0abeceabb20214ca1767c40010554900f12398ce1cd9c96c4c5443d4dd2cbaf7', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0iY2FsbCIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46Y2FsbEFjdGl2aXR5IGlkPSJpbm5lciI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PHplZWJlOmNhbGxlZEVsZW1lbnQgcHJvY2Vzc0lkPSJ0YXNrIj48L3plZWJlOmNhbGxlZEVsZW1lbnQ+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpjYWxsQWN0aXZpdHk+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQuaW5uZXIiIHNvdXJjZVJlZj0ic3RhcnQiIHRhcmdldFJlZj0iaW5uZXIiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJpbm5lci5lbmQiIHNvdXJjZVJlZj0iaW5uZXIiIHRhcmdldFJlZj0iZW5kIj48L2JwbW46c2VxdWVuY2VGbG93PjwvYnBtbjpwcm9jZXNzPgo8L2JwbW46ZGVmaW5pdGlvbnM+'),
	('68ebeec42045f657e01e55cbc9196503829c07c03c8bd9d32471f8d62cf3c042', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0iaW5jaWRlbnQiIGlzRXhlY3V0YWJsZT0idHJ1ZSI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOmV4Y2x1c2l2ZUdhdGV3YXkgaWQ9ImlmIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4Y2x1c2l2ZUdhdGV3YXk+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQuaWYiIHNvdXJjZVJlZj0ic3RhcnQiIHRhcmdldFJlZj0iaWYiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJpZi5lbmQiIHNvdXJjZVJlZj0iaWYiIHRhcmdldFJlZj0iZW5kIj48YnBtbjpjb25kaXRpb25FeHByZXNzaW9uPj1maW5lPC9icG1uOmNvbmRpdGlvbkV4cHJlc3Npb24+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPC9icG1uOmRlZmluaXRpb25zPg=='),
	('968a6715bb9f7884cd57bfe321ba9378d7e1bf2050295726958e8e150259c1da', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0idGhyb3dlciIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46c2VydmljZVRhc2sgaWQ9InBhY2siPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjx6ZWViZTp0YXNrRGVmaW5pdGlvbiB0eXBlPSJwYWNrIj48L3plZWJlOnRhc2tEZWZpbml0aW9uPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c2VydmljZVRhc2s+PGJwbW46ZW5kRXZlbnQgaWQ9ImVuZCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOmVycm9yRXZlbnREZWZpbml0aW9uIGVycm9yUmVmPSJlcnJvci10b3JuIj48L2JwbW46ZXJyb3JFdmVudERlZmluaXRpb24+PC9icG1uOmVuZEV2ZW50PjxicG1uOnN0YXJ0RXZlbnQgaWQ9InN0YXJ0Ij48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOnN0YXJ0RXZlbnQ+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJzdGFydC5wYWNrIiBzb3VyY2VSZWY9InN0YXJ0IiB0YXJnZXRSZWY9InBhY2siPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJwYWNrLmVuZCIgc291cmNlUmVmPSJwYWNrIiB0YXJnZXRSZWY9ImVuZCI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPGJwbW46ZXJyb3IgaWQ9ImVycm9yLXRvcm4iIG5hbWU9InRvcm4iIGVycm9yQ29kZT0idG9ybiI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjplcnJvcj48L2JwbW46ZGVmaW5pdGlvbnM+'),
	('4ca74da2bc66271f9a3ea786708d03997f5b88fa8f5e884c5e6251ca6f1a9f74', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0iY2F0Y2hlciIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46Y2FsbEFjdGl2aXR5IGlkPSJpbm5lciI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PHplZWJlOmNhbGxlZEVsZW1lbnQgcHJvY2Vzc0lkPSJ0aHJvd2VyIj48L3plZWJlOmNhbGxlZEVsZW1lbnQ+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpjYWxsQWN0aXZpdHk+PGJwbW46Ym91bmRhcnlFdmVudCBpZD0iY2F1Z2h0IiBhdHRhY2hlZFRvUmVmPSJpbm5lciIgY2FuY2VsQWN0aXZpdHk9InRydWUiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48YnBtbjplcnJvckV2ZW50RGVmaW5pdGlvbiBlcnJvclJlZj0iZXJyb3ItdG9ybiI+PC9icG1uOmVycm9yRXZlbnREZWZpbml0aW9uPjwvYnBtbjpib3VuZGFyeUV2ZW50PjxicG1uOnNjcmlwdFRhc2sgaWQ9Im5vdGUiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjx6ZWViZTpzY3JpcHQgZXhwcmVzc2lvbj0iPXN0cmluZyBsZW5ndGgobGFyZ2UpIiByZXN1bHRWYXJpYWJsZT0iY2F1Z2h0Ij48L3plZWJlOnNjcmlwdD48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOnNjcmlwdFRhc2s+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQuaW5uZXIiIHNvdXJjZVJlZj0ic3RhcnQiIHRhcmdldFJlZj0iaW5uZXIiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJpbm5lci5lbmQiIHNvdXJjZVJlZj0iaW5uZXIiIHRhcmdldFJlZj0iZW5kIj48L2JwbW46c2VxdWVuY2VGbG93PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0iY2F1Z2h0Lm5vdGUiIHNvdXJjZVJlZj0iY2F1Z2h0IiB0YXJnZXRSZWY9Im5vdGUiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJub3RlLmVuZCIgc291cmNlUmVmPSJub3RlIiB0YXJnZXRSZWY9ImVuZCI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPGJwbW46ZXJyb3IgaWQ9ImVycm9yLXRvcm4iIG5hbWU9InRvcm4iIGVycm9yQ29kZT0idG9ybiI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjplcnJvcj48L2JwbW46ZGVmaW5pdGlvbnM+'),
	('ac8d546a8c261491bd6076fa1a8f9979eb222f9fea3b23cb4f08698186f31f3d', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0ibG9uZyIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46c2VydmljZVRhc2sgaWQ9IndlaWdoIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48emVlYmU6dGFza0RlZmluaXRpb24gdHlwZT0nPWlmIGl0ZW0gJmx0OyAzIHRoZW4gIndlaWdoIiBlbHNlICJ3ZWlnaC1sYXRlciInPjwvemVlYmU6dGFza0RlZmluaXRpb24+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOm11bHRpSW5zdGFuY2VMb29wQ2hhcmFjdGVyaXN0aWNzIGlzU2VxdWVudGlhbD0idHJ1ZSI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PHplZWJlOmxvb3BDaGFyYWN0ZXJpc3RpY3MgaW5wdXRDb2xsZWN0aW9uPSI9Zm9yIG4gaW4gMS4uMjUwIHJldHVybiBuIiBpbnB1dEVsZW1lbnQ9Iml0ZW0iIG91dHB1dENvbGxlY3Rpb249InJlc3VsdHMiIG91dHB1dEVsZW1lbnQ9Ij13ZWlnaHQiPjwvemVlYmU6bG9vcENoYXJhY3RlcmlzdGljcz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOm11bHRpSW5zdGFuY2VMb29wQ2hhcmFjdGVyaXN0aWNzPjwvYnBtbjpzZXJ2aWNlVGFzaz48YnBtbjpzdGFydEV2ZW50IGlkPSJzdGFydCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpzdGFydEV2ZW50PjxicG1uOmVuZEV2ZW50IGlkPSJlbmQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZW5kRXZlbnQ+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJzdGFydC53ZWlnaCIgc291cmNlUmVmPSJzdGFydCIgdGFyZ2V0UmVmPSJ3ZWlnaCI+PC9icG1uOnNlcXVlbmNlRmxvdz48YnBtbjpzZXF1ZW5jZUZsb3cgaWQ9IndlaWdoLmVuZCIgc291cmNlUmVmPSJ3ZWlnaCIgdGFyZ2V0UmVmPSJlbmQiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PC9icG1uOnByb2Nlc3M+CjwvYnBtbjpkZWZpbml0aW9ucz4='),
	('41db8cf64a36e9def5e85d0f06cd3ec66138ed2ef8c1f0d056684fc39ac8b92a', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0icGFyYWxsZWwiIGlzRXhlY3V0YWJsZT0idHJ1ZSI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOnVzZXJUYXNrIGlkPSJjaGVjayI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PHplZWJlOnVzZXJUYXNrPjwvemVlYmU6dXNlclRhc2s+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOm11bHRpSW5zdGFuY2VMb29wQ2hhcmFjdGVyaXN0aWNzIGlzU2VxdWVudGlhbD0iZmFsc2UiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjx6ZWViZTpsb29wQ2hhcmFjdGVyaXN0aWNzIGlucHV0Q29sbGVjdGlvbj0iPWl0ZW1zIiBpbnB1dEVsZW1lbnQ9Iml0ZW0iIG91dHB1dENvbGxlY3Rpb249InJlc3VsdHMiIG91dHB1dEVsZW1lbnQ9Ij1jaGVja2VkIj48L3plZWJlOmxvb3BDaGFyYWN0ZXJpc3RpY3M+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjptdWx0aUluc3RhbmNlTG9vcENoYXJhY3RlcmlzdGljcz48L2JwbW46dXNlclRhc2s+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQuY2hlY2siIHNvdXJjZVJlZj0ic3RhcnQiIHRhcmdldFJlZj0iY2hlY2siPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJjaGVjay5lbmQiIHNvdXJjZVJlZj0iY2hlY2siIHRhcmdldFJlZj0iZW5kIj48L2JwbW46c2VxdWVuY2VGbG93PjwvYnBtbjpwcm9jZXNzPgo8L2JwbW46ZGVmaW5pdGlvbnM+'),
	('eedd9e7a3e2d6cb35d93453bfe1b9e01348ccf20f11f5a8048f960705d814a69', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0ic2VxdWVudGlhbCIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46dXNlclRhc2sgaWQ9ImNoZWNrIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48emVlYmU6dXNlclRhc2s+PC96ZWViZTp1c2VyVGFzaz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46bXVsdGlJbnN0YW5jZUxvb3BDaGFyYWN0ZXJpc3RpY3MgaXNTZXF1ZW50aWFsPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48emVlYmU6bG9vcENoYXJhY3RlcmlzdGljcyBpbnB1dENvbGxlY3Rpb249Ij1pdGVtcyIgaW5wdXRFbGVtZW50PSJpdGVtIiBvdXRwdXRDb2xsZWN0aW9uPSJyZXN1bHRzIiBvdXRwdXRFbGVtZW50PSI9Y2hlY2tlZCI+PC96ZWViZTpsb29wQ2hhcmFjdGVyaXN0aWNzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46bXVsdGlJbnN0YW5jZUxvb3BDaGFyYWN0ZXJpc3RpY3M+PC9icG1uOnVzZXJUYXNrPjxicG1uOnN0YXJ0RXZlbnQgaWQ9InN0YXJ0Ij48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOnN0YXJ0RXZlbnQ+PGJwbW46ZW5kRXZlbnQgaWQ9ImVuZCI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjplbmRFdmVudD48YnBtbjpzZXF1ZW5jZUZsb3cgaWQ9InN0YXJ0LmNoZWNrIiBzb3VyY2VSZWY9InN0YXJ0IiB0YXJnZXRSZWY9ImNoZWNrIj48L2JwbW46c2VxdWVuY2VGbG93PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0iY2hlY2suZW5kIiBzb3VyY2VSZWY9ImNoZWNrIiB0YXJnZXRSZWY9ImVuZCI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPC9icG1uOmRlZmluaXRpb25zPg=='),
	('403b8a5132b7eb52a26b69be0983fdb017db6e9bf12dd935d54e695140f70412', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0iam9pbiIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46cGFyYWxsZWxHYXRld2F5IGlkPSJmb3JrIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOnBhcmFsbGVsR2F0ZXdheT48YnBtbjpwYXJhbGxlbEdhdGV3YXkgaWQ9Im1lZXQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46cGFyYWxsZWxHYXRld2F5PjxicG1uOnNlcnZpY2VUYXNrIGlkPSJib29rIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48emVlYmU6dGFza0RlZmluaXRpb24gdHlwZT0ibm9vcCI+PC96ZWViZTp0YXNrRGVmaW5pdGlvbj48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOnNlcnZpY2VUYXNrPjxicG1uOmJvdW5kYXJ5RXZlbnQgaWQ9ImJvb2stdW5kbyIgYXR0YWNoZWRUb1JlZj0iYm9vayIgY2FuY2VsQWN0aXZpdHk9InRydWUiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48YnBtbjpjb21wZW5zYXRlRXZlbnREZWZpbml0aW9uPjwvYnBtbjpjb21wZW5zYXRlRXZlbnREZWZpbml0aW9uPjwvYnBtbjpib3VuZGFyeUV2ZW50PjxicG1uOmFzc29jaWF0aW9uIGlkPSJib29rLWxpbmsiIHNvdXJjZVJlZj0iYm9vay11bmRvIiB0YXJnZXRSZWY9InVuYm9vayI+PC9icG1uOmFzc29jaWF0aW9uPjxicG1uOnNlcnZpY2VUYXNrIGlkPSJ1bmJvb2siIGlzRm9yQ29tcGVuc2F0aW9uPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48emVlYmU6dGFza0RlZmluaXRpb24gdHlwZT0idW5ib29rIj48L3plZWJlOnRhc2tEZWZpbml0aW9uPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c2VydmljZVRhc2s+PGJwbW46aW50ZXJtZWRpYXRlVGhyb3dFdmVudCBpZD0idW5kbyI+PGJwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmV4dGVuc2lvbkVsZW1lbnRzPjxicG1uOmNvbXBlbnNhdGVFdmVudERlZmluaXRpb24+PC9icG1uOmNvbXBlbnNhdGVFdmVudERlZmluaXRpb24+PC9icG1uOmludGVybWVkaWF0ZVRocm93RXZlbnQ+PGJwbW46c2VydmljZVRhc2sgaWQ9InBhY2siPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjx6ZWViZTp0YXNrRGVmaW5pdGlvbiB0eXBlPSJwYWNrIj48L3plZWJlOnRhc2tEZWZpbml0aW9uPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c2VydmljZVRhc2s+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQuZm9yayIgc291cmNlUmVmPSJzdGFydCIgdGFyZ2V0UmVmPSJmb3JrIj48L2JwbW46c2VxdWVuY2VGbG93PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0iZm9yay5ib29rIiBzb3VyY2VSZWY9ImZvcmsiIHRhcmdldFJlZj0iYm9vayI+PC9icG1uOnNlcXVlbmNlRmxvdz48YnBtbjpzZXF1ZW5jZUZsb3cgaWQ9ImJvb2subWVldCIgc291cmNlUmVmPSJib29rIiB0YXJnZXRSZWY9Im1lZXQiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJtZWV0LnVuZG8iIHNvdXJjZVJlZj0ibWVldCIgdGFyZ2V0UmVmPSJ1bmRvIj48L2JwbW46c2VxdWVuY2VGbG93PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0idW5kby5lbmQiIHNvdXJjZVJlZj0idW5kbyIgdGFyZ2V0UmVmPSJlbmQiPjwvYnBtbjpzZXF1ZW5jZUZsb3c+PGJwbW46c2VxdWVuY2VGbG93IGlkPSJmb3JrLnBhY2siIHNvdXJjZVJlZj0iZm9yayIgdGFyZ2V0UmVmPSJwYWNrIj48L2JwbW46c2VxdWVuY2VGbG93PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0icGFjay5tZWV0IiBzb3VyY2VSZWY9InBhY2siIHRhcmdldFJlZj0ibWVldCI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPC9icG1uOmRlZmluaXRpb25zPg=='),
	('0ce88dca1fb28d6dcec586ae3030610026a7ad2704d820e90035dab3a717a311', 'PGJwbW46ZGVmaW5pdGlvbnMgeG1sbnM6YnBtbj0iaHR0cDovL3d3dy5vbWcub3JnL3NwZWMvQlBNTi8yMDEwMDUyNC9NT0RFTCIgeG1sbnM6emVlYmU9Imh0dHA6Ly9jYW11bmRhLm9yZy9zY2hlbWEvemVlYmUvMS4wIj4KPGJwbW46cHJvY2VzcyBpZD0idGFzayIgaXNFeGVjdXRhYmxlPSJ0cnVlIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PGJwbW46c3RhcnRFdmVudCBpZD0ic3RhcnQiPjxicG1uOmV4dGVuc2lvbkVsZW1lbnRzPjwvYnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46c3RhcnRFdmVudD48YnBtbjplbmRFdmVudCBpZD0iZW5kIj48YnBtbjpleHRlbnNpb25FbGVtZW50cz48L2JwbW46ZXh0ZW5zaW9uRWxlbWVudHM+PC9icG1uOmVuZEV2ZW50PjxicG1uOnNlcXVlbmNlRmxvdyBpZD0ic3RhcnQuZW5kIiBzb3VyY2VSZWY9InN0YXJ0IiB0YXJnZXRSZWY9ImVuZCI+PC9icG1uOnNlcXVlbmNlRmxvdz48L2JwbW46cHJvY2Vzcz4KPC9icG1uOmRlZmluaXRpb25zPg==');

INSERT INTO leafwork.revoked VALUES
	(-2544887587146518047, 89, '2027-01-02 10:01:42.386675+00');

INSERT INTO leafwork.schedule VALUES
	('nightly', 'c8c0e97a31efe432fd0a9abc4c2cddd5', '0 3 * * *', 'UTC', 'skip', 'once', '("[{""type"":""double""}]",{1},{0},{1},"{""{\\""n\\"":100}""}",[])', '{}', false, '2027-01-03 03:00:00+00', NULL, NULL),
	('weekly', '26d6a3a8e86b62f1b7deb8a168017ce5', '0 9 * * MON', 'Europe/Berlin', 'allow', 'all', '("[{""type"":""total""},{""type"":""double""}]","{1,2,2}","{0,1,1}","{1,1,1}","{""{}"",""{\\""n\\"":3}"",""{\\""n\\"":4}""}",[])', '{}', true, '2027-01-04 08:00:00+00', '2027-01-02 10:01:42.418654+00', 95);

INSERT INTO leafwork.scheduled VALUES
	(1000, '2027-02-01 10:01:41.067524+00', 5),
	(1003, '2027-02-01 10:01:41.105593+00', 4),
	(1, '2027-01-22 10:01:41.539734+00', 58),
	(1, '2027-02-01 10:01:41.539734+00', 60),
	(1, '2027-01-22 10:01:41.563065+00', 73),
	(1, '2027-01-04 10:01:41.570446+00', 76);

INSERT INTO leafwork.shared_value VALUES
	('#53.3', 53, '"long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long long "');

INSERT INTO leafwork.start_event VALUES
	('messagehello', 'greeting', 35, 'start');

INSERT INTO leafwork.stint VALUES
	('2027-01-02 10:01:41.100617+00', '2027-01-02 10:01:41.094465+00', 'drain', '{[1,2)}'),
	('2027-01-02 10:01:41.104511+00', '2027-01-02 10:01:41.094465+00', 'drain', '{[2,3)}'),
	('2027-01-02 10:01:41.105593+00', '2027-01-02 10:01:41.094465+00', 'drain', '{[4,5)}'),
	('2027-01-02 10:01:41.107831+00', '2027-01-02 10:01:41.094465+00', 'drain', '{[3,4)}'),
	('2027-01-02 10:01:41.109479+00', '2027-01-02 10:01:41.108508+00', 'drain', '{[3,4)}'),
	('2027-01-02 10:01:41.13647+00', '2027-01-02 10:01:41.130372+00', 'drain', '{[11,12),[16,18)}'),
	('2027-01-02 10:01:41.140919+00', '2027-01-02 10:01:41.130372+00', 'drain', '{[12,13),[21,22)}'),
	('2027-01-02 10:01:41.142874+00', '2027-01-02 10:01:41.130372+00', 'drain', '{[14,15)}'),
	('2027-01-02 10:01:41.148323+00', '2027-01-02 10:01:41.147216+00', 'drain', '{[24,25)}'),
	('2027-01-02 10:01:41.14912+00', '2027-01-02 10:01:41.147216+00', 'drain', '{[12,13),[21,22)}'),
	('2027-01-02 10:01:41.15438+00', '2027-01-02 10:01:41.147216+00', 'drain', '{[15,16)}'),
	('2027-01-02 10:01:41.545417+00', '2027-01-02 10:01:41.53179+00', 'drain', '{[44,58)}'),
	('2027-01-02 10:01:41.559187+00', '2027-01-02 10:01:41.556032+00', 'drain', '{[62,63)}'),
	('2027-01-02 10:01:41.562054+00', '2027-01-02 10:01:41.556032+00', 'drain', '{[66,67)}'),
	('2027-01-02 10:01:41.564655+00', '2027-01-02 10:01:41.556032+00', 'drain', '{[61,62),[65,66)}'),
	('2027-01-02 10:01:41.568646+00', '2027-01-02 10:01:41.556032+00', 'drain', '{[64,65)}'),
	('2027-01-02 10:01:41.572589+00', '2027-01-02 10:01:41.569446+00', 'drain', '{[48,49),[52,53),[54,55)}'),
	('2027-01-02 10:01:41.574979+00', '2027-01-02 10:01:41.573898+00', 'drain', '{[78,79)}'),
	('2027-01-02 10:01:41.577414+00', '2027-01-02 10:01:41.575706+00', 'drain', '{[54,55)}'),
	('2027-01-02 10:01:41.611788+00', '2027-01-02 10:01:41.60273+00', 'drain', '{[56,58),[82,83)}'),
	('2027-01-02 10:01:41.794748+00', '2027-01-02 10:01:41.772134+00', 'unlucky', '{[86,87)}'),
	('2027-01-02 10:01:42.405123+00', '2027-01-02 10:01:42.398058+00', 'drain', '{[67,68)}');

INSERT INTO leafwork.tally VALUES
	('2027-01-02 10:01:42.386675+00', 89, 1018, 'cancelled', 1),
	('2027-01-02 10:01:42.405123+00', 67, 1013, 'succeeded', 1),
	('2027-01-02 10:01:42.414811+00', 92, 1004, 'cancelled', 1);

INSERT INTO leafwork.task VALUES
	(1000, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1),
	(1001, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1),
	(1003, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, NULL),
	(1002, 'default', NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 0),
	(1007, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1),
	(1008, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1),
	(1006, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1),
	(1011, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1),
	(1015, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1),
	(1018, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 1),
	(1019, 'default', NULL, NULL, NULL, NULL, NULL, 100, 86400, 1, NULL, NULL, false, 1),
	(1013, 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 1);

INSERT INTO leafwork.trail OVERRIDING SYSTEM VALUE VALUES
	(44, 1, '["start","start.pack"]'),
	(45, 2, '["start","start.nap"]'),
	(46, 3, '["start","start.go"]'),
	(47, 4, '["start","start.inner"]'),
	(48, 5, '["start","start.fork","fork","fork.book","fork.pack"]'),
	(49, 6, '["start","start.paid"]'),
	(50, 7, '["start","start.paid"]'),
	(51, 8, '["start","start.if"]'),
	(52, 9, '["placed","placed-decide"]'),
	(53, 10, '["start","start.inner"]'),
	(54, 11, '["start","start.weigh"]'),
	(55, 12, '["start","start.stamp"]'),
	(56, 13, '["start","start.check"]'),
	(57, 14, '["start","start.check"]'),
	(61, 15, '["start","start.pack"]'),
	(65, 16, '["start","start.pack"]'),
	(48, 17, '["book","book.meet"]'),
	(52, 18, '["decide","decide-large","large","large-approve"]'),
	(54, 19, '["weigh"]'),
	(54, 20, '["weigh"]'),
	(82, 21, '["start","start.end","end"]'),
	(56, 22, '["check"]'),
	(57, 23, '["check"]');

INSERT INTO leafwork.unique_key VALUES
	(1004, 'acmeone', 6, NULL),
	(1000, 'sent', 1, '2028-01-02 10:01:41.100617+00');

INSERT INTO leafwork.user_task VALUES
	(69, 56, NULL, NULL, NULL, 4, 50, true, 'check', '', '{}', NULL, '{}', '{}', NULL, NULL),
	(70, 56, NULL, NULL, NULL, 5, 50, true, 'check', '', '{}', NULL, '{}', '{}', NULL, NULL),
	(68, 56, NULL, NULL, NULL, 3, 50, false, 'check', '', '{}', NULL, '{}', '{}', NULL, NULL),
	(71, 57, NULL, NULL, NULL, 3, 50, false, 'check', '', '{}', NULL, '{}', '{}', NULL, NULL),
	(77, 52, 29, '2027-01-03 10:01:41.571375+00', NULL, 5, 50, true, 'approve', 'Approve the order', '{}', 'ada', '{sales}', '{}', NULL, NULL),
	(83, 57, NULL, NULL, NULL, 5, 50, true, 'check', '', '{}', NULL, '{}', '{}', NULL, NULL);

INSERT INTO leafwork.variable VALUES
	(49, 0, 'key', '"awaited"'),
	(50, 0, 'key', '"delivered"'),
	(51, 0, 'fine', '"perhaps"'),
	(52, 0, 'total', '2000'),
	(53, 0, 'large', '#53.3'),
	(54, 2, 'results', '[null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null,null]'),
	(56, 0, 'items', '["a","b","c"]'),
	(56, 4, 'checked', 'null'),
	(56, 4, 'loopCounter', '2'),
	(56, 4, 'item', '"b"'),
	(56, 5, 'checked', 'null'),
	(56, 5, 'loopCounter', '3'),
	(56, 5, 'item', '"c"'),
	(57, 0, 'items', '["a","b","c"]'),
	(65, 0, 'large', '#53.3'),
	(52, 0, 'discount', '0.1'),
	(54, 7, 'weight', 'null'),
	(54, 7, 'loopCounter', '3'),
	(54, 7, 'item', '3'),
	(82, 0, 'version', '2'),
	(56, 2, 'results', '["before",null,null]'),
	(57, 2, 'results', '["before",null,null]'),
	(57, 5, 'checked', 'null'),
	(57, 5, 'loopCounter', '2'),
	(57, 5, 'item', '"b"');

INSERT INTO leafwork.version VALUES
	(true, 1, 1, 'a902ccede94e41bae84b5c87b5a7864af4c57dff6d572c570445d720a7b650c0');

INSERT INTO leafwork.wait VALUES
	(44, 3, 58, false, false, '{2,0}', 'remind', NULL, NULL),
	(44, 4, 59, false, true, '{2,0}', 'pack', NULL, NULL),
	(45, 3, 60, false, false, '{2,0}', 'nap', NULL, NULL),
	(46, 3, NULL, false, false, '{2,0}', 'go', NULL, 'signalgo'),
	(47, 3, 61, false, false, '{2,0}', 'inner', NULL, NULL),
	(48, 6, 63, false, true, '{4,0}', 'pack', NULL, NULL),
	(49, 3, NULL, false, false, '{2,0}', 'paid', NULL, 'messagepaidawaited'),
	(51, 3, NULL, false, false, '{2,0}', 'if', NULL, NULL),
	(53, 4, 65, false, false, '{2,0}', 'inner', NULL, NULL),
	(55, 3, 67, false, true, '{2,0}', 'stamp', NULL, NULL),
	(56, 7, 69, false, true, '{4,2,0}', 'check', '{}', NULL),
	(56, 8, 70, false, true, '{5,2,0}', 'check', '{}', NULL),
	(61, 3, 73, false, false, '{2,0}', 'remind', NULL, NULL),
	(61, 4, 74, false, true, '{2,0}', 'pack', NULL, NULL),
	(65, 3, 75, false, true, '{2,0}', 'pack', NULL, NULL),
	(52, 6, 76, false, false, '{5,0}', 'overdue', NULL, NULL),
	(52, 7, 77, false, true, '{5,0}', 'approve', '{}', NULL),
	(54, 8, 79, false, true, '{7,2,0}', 'weigh', NULL, NULL),
	(57, 6, 83, false, true, '{5,2,0}', 'check', '{}', NULL),
	(50, 3, NULL, false, false, '{2,0}', 'paid', NULL, NULL);

INSERT INTO leafwork.waiting VALUES
	(18, 1, 0, '2027-02-01 10:01:41.120056+00'),
	(14, 1, 0, NULL),
	(23, 1, 0, NULL),
	(10, 1, 1, NULL),
	(69, 0, 0, NULL),
	(70, 0, 0, NULL),
	(44, 0, 0, NULL),
	(45, 0, 0, NULL),
	(46, 0, 0, NULL),
	(47, 0, 0, NULL),
	(49, 0, 0, NULL),
	(51, 0, 0, NULL),
	(53, 0, 0, NULL),
	(61, 0, 0, NULL),
	(65, 0, 0, NULL),
	(77, 0, 0, NULL),
	(48, 0, 0, NULL),
	(52, 0, 0, NULL),
	(54, 0, 0, NULL),
	(83, 0, 0, NULL),
	(56, 0, 0, NULL),
	(57, 0, 0, NULL),
	(95, 2, 0, NULL);

INSERT INTO leafwork.watched VALUES
	(10);

INSERT INTO leafwork.worker VALUES
	('4edcc433-49f6-452a-a897-6b9e927ddcb2', 'example:21589', '{leafwork:process,leafwork:timer,leafwork:signal,leafwork:message,leafwork:decision}', '{}', 32, '00:00:30', '2027-01-02 10:01:41.67109+00', '2027-01-02 10:01:41.67109+00', NULL, NULL, NULL, false, false),
	('551bc41b-604a-5a19-84a5-98f1307ac94b', 'lost', '{remote}', '{}', 1, '00:00:30', '2027-01-02 10:01:41.699811+00', '2027-01-02 10:01:41.699811+00', NULL, NULL, '01:00:00', false, false),
	('b524db9b-b382-5331-ac98-17206833022d', 'patient', '{remote}', '{}', 1, '00:00:30', '2027-01-02 10:01:41.72208+00', '2027-01-02 10:01:41.72208+00', NULL, NULL, '01:00:00', false, false),
	('71a8a321-b885-5648-bc06-f1630b0759d9', 'unlucky', '{fragile}', '{}', 1, '00:00:30', '2027-01-02 10:01:41.772134+00', '2027-01-02 10:01:41.772134+00', NULL, NULL, '01:00:00', false, false),
	('e5061fcd-3df7-430c-8c4a-7e45eacac422', 'example:21730', '{slow,limited}', '{c8c0e97a31efe432fd0a9abc4c2cddd5,26d6a3a8e86b62f1b7deb8a168017ce5}', 32, '00:00:06', '2027-01-02 10:01:42.09861+00', '2027-01-02 10:01:42.109279+00', NULL, NULL, NULL, false, false);

INSERT INTO public.label VALUES
	('succeeded', '1'),
	('expired', '2'),
	('dead', '3'),
	('backing off', '4'),
	('delayed', '5'),
	('ready', '6'),
	('paused', '7'),
	('of a paused type', '8'),
	('from SQL', '9'),
	('index of later', '1004'),
	('half-done tree', '10'),
	('returned tree', '14'),
	('finished tree', '15'),
	('deadline', '18'),
	('aborted tree', '20'),
	('instance at a task', '44'),
	('instance at a timer', '45'),
	('instance at a signal', '46'),
	('instance at a call', '47'),
	('instance at a join', '48'),
	('instance at a message', '49'),
	('instance with an event', '50'),
	('instance at an incident', '51'),
	('instance at a user task', '52'),
	('instance that catches', '53'),
	('long multi-instance', '54'),
	('instance whose task is done', '55'),
	('parallel multi-instance', '56'),
	('sequential multi-instance', '57'),
	('finished instance', '82'),
	('pulled by a lost worker', '84'),
	('pulled and extended', '85'),
	('token', '-4821965306909638663'),
	('dead and unannounced', '86'),
	('head of a group', '87'),
	('holder of a limit key', '88'),
	('cancelled while running', '89'),
	('behind in a group', '90'),
	('behind a limit key', '91'),
	('cancelled', '92'),
	('new to a group', '93'),
	('instance before its first step', '94'),
	('run of a schedule', '95'),
	('migrations', '{"0001_tables.sql": "d7814841044d2f714bb0fc5174b3c52902f7ddc7a60db834ac129b87dfbbe701"}'),
	('written at', '2027-01-02 10:01:42.428355+00');

SELECT pg_catalog.setval('leafwork.bell', 18862666965581829, true);

SELECT pg_catalog.setval('leafwork.event_id_seq', 8, true);

SELECT pg_catalog.setval('leafwork.expiry_id_seq', 6, true);

SELECT pg_catalog.setval('leafwork.failure_id_seq', 8, true);

SELECT pg_catalog.setval('leafwork.job_id', 99, true);

SELECT pg_catalog.setval('leafwork.job_type_index', 1019, true);

SELECT pg_catalog.setval('leafwork.knock_id_seq', 6, true);

SELECT pg_catalog.setval('leafwork.trail_id_seq', 23, true);

ALTER TABLE ONLY leafwork.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (span, at, type);

ALTER TABLE ONLY leafwork.definition
    ADD CONSTRAINT definition_kind_id_version_key UNIQUE (kind, id, version);

ALTER TABLE ONLY leafwork.definition
    ADD CONSTRAINT definition_pkey PRIMARY KEY (key);

ALTER TABLE ONLY leafwork.deployment
    ADD CONSTRAINT deployment_pkey PRIMARY KEY (key);

ALTER TABLE ONLY leafwork.event
    ADD CONSTRAINT event_pkey PRIMARY KEY (instance, id);

ALTER TABLE ONLY leafwork.event_total
    ADD CONSTRAINT event_total_pkey PRIMARY KEY (type, event, bucket);

ALTER TABLE ONLY leafwork.expiry
    ADD CONSTRAINT expiry_pkey PRIMARY KEY (expires_at, id);

ALTER TABLE ONLY leafwork.extension
    ADD CONSTRAINT extension_pkey PRIMARY KEY (lease, job);

ALTER TABLE ONLY leafwork.failure
    ADD CONSTRAINT failure_pkey PRIMARY KEY (job, id);

ALTER TABLE ONLY leafwork.frame
    ADD CONSTRAINT frame_pkey PRIMARY KEY (instance, id);

ALTER TABLE ONLY leafwork.group_head
    ADD CONSTRAINT group_head_pkey PRIMARY KEY (key);

ALTER TABLE ONLY leafwork.group_line
    ADD CONSTRAINT group_line_pkey PRIMARY KEY (key, turn);

ALTER TABLE ONLY leafwork.held
    ADD CONSTRAINT held_pkey PRIMARY KEY (job);

ALTER TABLE ONLY leafwork.incident
    ADD CONSTRAINT incident_pkey PRIMARY KEY (id);

ALTER TABLE ONLY leafwork.instance
    ADD CONSTRAINT instance_pkey PRIMARY KEY (id);

ALTER TABLE ONLY leafwork.item
    ADD CONSTRAINT item_pkey PRIMARY KEY (instance, body, "position");

ALTER TABLE ONLY leafwork.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY leafwork.job_type
    ADD CONSTRAINT job_type_name_key UNIQUE (name);

ALTER TABLE ONLY leafwork.job_type
    ADD CONSTRAINT job_type_pkey PRIMARY KEY (index);

ALTER TABLE ONLY leafwork.key_line
    ADD CONSTRAINT key_line_pkey PRIMARY KEY (type, key, rank, job);

ALTER TABLE ONLY leafwork.key_pass
    ADD CONSTRAINT key_pass_pkey PRIMARY KEY (type, key, job);

ALTER TABLE ONLY leafwork.knock
    ADD CONSTRAINT knock_pkey PRIMARY KEY (type, due, id);

ALTER TABLE ONLY leafwork.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (id);

ALTER TABLE ONLY leafwork.message
    ADD CONSTRAINT message_pkey PRIMARY KEY (topic, id);

ALTER TABLE ONLY leafwork.message_use
    ADD CONSTRAINT message_use_pkey PRIMARY KEY (message, process);

ALTER TABLE ONLY leafwork.obituary
    ADD CONSTRAINT obituary_pkey PRIMARY KEY (type, job);

ALTER TABLE ONLY leafwork.outcome
    ADD CONSTRAINT outcome_pkey PRIMARY KEY (job);

ALTER TABLE ONLY leafwork.paused_type
    ADD CONSTRAINT paused_type_pkey PRIMARY KEY (type);

ALTER TABLE ONLY leafwork.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (job);

ALTER TABLE ONLY leafwork.rate_use
    ADD CONSTRAINT rate_use_pkey PRIMARY KEY (type, key, expires_at);

ALTER TABLE ONLY leafwork.ready
    ADD CONSTRAINT ready_pkey PRIMARY KEY (type, priority, tenant, last);

ALTER TABLE ONLY leafwork.resource
    ADD CONSTRAINT resource_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY leafwork.revoked
    ADD CONSTRAINT revoked_pkey PRIMARY KEY (lease, job);

ALTER TABLE ONLY leafwork.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (name);

ALTER TABLE ONLY leafwork.scheduled
    ADD CONSTRAINT scheduled_pkey PRIMARY KEY (type, run_at, job);

ALTER TABLE ONLY leafwork.shared_value
    ADD CONSTRAINT shared_value_pkey PRIMARY KEY (key);

ALTER TABLE ONLY leafwork.start_event
    ADD CONSTRAINT start_event_pkey PRIMARY KEY (topic, process);

ALTER TABLE ONLY leafwork.task
    ADD CONSTRAINT task_pkey PRIMARY KEY (type);

ALTER TABLE ONLY leafwork.trail
    ADD CONSTRAINT trail_pkey PRIMARY KEY (instance, id);

ALTER TABLE ONLY leafwork.unique_key
    ADD CONSTRAINT unique_key_pkey PRIMARY KEY (type, key);

ALTER TABLE ONLY leafwork.user_task
    ADD CONSTRAINT user_task_pkey PRIMARY KEY (job);

ALTER TABLE ONLY leafwork.variable
    ADD CONSTRAINT variable_pkey PRIMARY KEY (instance, scope, name);

ALTER TABLE ONLY leafwork.version
    ADD CONSTRAINT version_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY leafwork.wait
    ADD CONSTRAINT wait_pkey PRIMARY KEY (instance, id);

ALTER TABLE ONLY leafwork.waiting
    ADD CONSTRAINT waiting_pkey PRIMARY KEY (job);

ALTER TABLE ONLY leafwork.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (job);

ALTER TABLE ONLY leafwork.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.label
    ADD CONSTRAINT label_pkey PRIMARY KEY (name);

CREATE INDEX incident_waits ON leafwork.incident USING btree (instance, wait);

CREATE INDEX job_children ON leafwork.job USING btree (parent, id) WHERE (parent IS NOT NULL);

CREATE INDEX lease_limits ON leafwork.lease USING btree (limited_type) WHERE (limited_type IS NOT NULL);

CREATE INDEX message_ends ON leafwork.message USING btree (expires_at);

CREATE INDEX outcome_dead ON leafwork.outcome USING btree (job) WHERE (state = 'dead'::leafwork.job_state);

CREATE INDEX shared_value_instances ON leafwork.shared_value USING btree (instance);

CREATE INDEX stint_ends ON leafwork.stint USING btree (ended_at);

CREATE INDEX unique_key_ends ON leafwork.unique_key USING btree (until) WHERE (until IS NOT NULL);

CREATE INDEX user_task_inbox ON leafwork.user_task USING btree (open, job) WHERE open;

CREATE INDEX user_task_instances ON leafwork.user_task USING btree (instance);

CREATE INDEX wait_topics ON leafwork.wait USING btree (topic) WHERE (topic IS NOT NULL);

CREATE INDEX waiting_deadlines ON leafwork.waiting USING btree (deadline) WHERE (deadline IS NOT NULL);

REVOKE ALL ON FUNCTION leafwork.enqueue_tree(tree text) FROM PUBLIC;

--
-- PostgreSQL database dump complete
--
