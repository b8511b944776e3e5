-- Storing what steps have decided: the fields of Effects (bpmn/state.py). Each function takes the steps of many instances.

-- For how long an instance is kept: for its own `keep`, else for its model's, else for 30 days, which a called instance
-- leaves to its caller.
-- Locks: none.
create or replace function resumable_keep(own double precision, by_model double precision, wait integer)
returns double precision language sql immutable as $$
  select coalesce(own, by_model, case when wait is null then 30 * 86400 end)
$$;

-- Has the roots of these jobs kept at least as long as the jobs are to be, since a job is pruned with its tree.
-- Locks: the caller holds their trees.
create or replace function keep_roots(jobs bigint[]) returns void language plpgsql as $$
declare
  nested record;
begin
  for nested in select keep, array_agg(root) as roots from job where id = any(jobs) and keep is not null group by keep loop
    update job set keep = nested.keep
    where id = any(nested.roots) and (select n from keep_seconds(type, keep)) < nested.keep;
  end loop;
end $$;

-- Marks jobs as instances, which no number of failed steps may end, and sets how long they are kept.
-- Locks: the caller holds the instances' trees.
create or replace function mark_instances(steps step[]) returns void language plpgsql as $$
declare
  by_model constant jsonb := (select jsonb_object_agg(instance, keep) from unnest(steps) where keep is not null);
  nested bigint[];
begin
  with marked as (
    update job set resumable = true, has_children = true, on_failure = 'collect', attempts = 0, crash_count = 0,
      max_attempts = 1000000000, keep = resumable_keep(keep, (by_model ->> id::text)::double precision, wait)
    where id = any(array(select instance from unnest(steps))) and (not resumable or attempts > 0 or crash_count > 0)
    returning id, root)
  select array_agg(id) into nested from marked where id <> root;
  perform keep_roots(nested) where nested is not null;
end $$;

-- Stores the tokens, variables and path that the steps have left.
-- Locks: the caller holds the instances' trees.
create or replace function write_state(steps step[]) returns void language plpgsql as $$
begin
  perform mark_instances(steps);
  insert into instance select instance, coalesce(definition, 0), root, as_of from unnest(steps)
  on conflict (id) do update set root = excluded.root, as_of = excluded.as_of;
  insert into trail (instance, passed) select instance, trail from unnest(steps) where trail is not null;
  insert into variable select s.instance, v.scope, v.name, v.value from unnest(steps) s, unnest(variables) v
  on conflict (instance, scope, name) do update set value = excluded.value;
  delete from variable where ctid = any(array(
    select ended.ctid from unnest(steps) s, unnest(ended_scopes) token,
    lateral (select ctid from variable where (instance, scope) = (s.instance, token) offset 0) ended));
  steps := array(select s from unnest(steps) s where num_nonnulls(frames, items, ended_bodies, shared, delay) > 0);
  if steps <> '{}' then
    perform write_rare_state(steps);
  end if;
end $$;

-- Stores what few steps have: the state of multi-instance and call activities, and a delay of the next step.
-- Locks: the caller holds the instances' trees.
create or replace function write_rare_state(steps step[]) returns void language plpgsql as $$
begin
  update job set run_at = clock() + seconds((select delay from unnest(steps) where instance = job.id))
  where id = any(array(select instance from unnest(steps) where delay is not null));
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

-- Deletes the events that the steps have taken, and all events of an instance that has ended. A message that came too
-- late for its wait is sent again, and a job whose retry had to wait for this step is retried. Returns the waits that
-- have yet to look for stored messages.
-- Locks: the caller holds the instances' trees. Takes those of retry_job and release_messages.
create or replace function consume_events(steps step[]) returns wait[] language plpgsql as $$
declare
  special event[];
  late event[];
begin
  with consumed as (
    delete from event where ctid = any(array(
      select seen.ctid from unnest(steps) s, lateral (
        select ctid from event
        where owner = s.instance and id <= case when s.result is null then last_event else 1::bigint << 62 end
          and (id = any(deferred_events) and s.result is null) is not true offset 0) seen
      where last_event is not null))
    returning event)
  select array_agg(event) into special from consumed
  where (event).message is not null or (event).kind in ('look', 'retry', 'set local');
  if special is null then
    return '{}';
  end if;
  -- Where the job cannot be retried, the next step makes a new one.
  insert into event (owner, wait, kind)
  select e.owner, e.wait, 'resolved' from unnest(special) e,
    lateral (select job from wait where (owner, id) = (e.owner, e.wait) offset 0) served
  where case when e.kind = 'retry' and (select state <> 'succeeded' from outcome where job = served.job)
    then not try_retry(served.job) end;
  late := array(
    select e from unnest(special) e
    where e.id in (select unnest(late_events) from unnest(steps))
      or (select e.id > last_event or e.id = any(deferred_events) from unnest(steps) s
        where s.instance = e.owner and s.result is not null));
  perform release_messages(late);
  -- set_task_variables may have stored variables for an element that a step was just ending.
  delete from variable where ctid = any(array(
    select stale.ctid from unnest(late) e,
    lateral (select ctid from variable where (instance, scope) = (e.owner, e.scopes[1]) offset 0) stale
    where e.kind = 'set local' and e.scopes[1] > 0));
  return array(
    select row(open.*)::wait from unnest(special) e,
    lateral (select * from wait where (owner, id) = (e.owner, e.wait) offset 0) open
    where e.kind = 'look' and open.topic is not null order by e.id);
end $$;

-- Inserts the waits that the steps have opened, with their jobs, user tasks and incidents. Returns those for messages
-- and signals. `names` are the jobs' types. A task has Camunda's three attempts unless its model or its task says
-- otherwise.
-- Locks: the caller holds the instances' trees.
create or replace function open_waits(steps step[], names text[]) returns wait[] language plpgsql as $$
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
    select instance, id, job, repeats is true, job is not null and args is null, scopes, element, headers, topic, as_of,
      interrupters
    from opened
    returning wait)
  select array(select job from opened where job is not null and task is null),
    array(select wait from waits where (wait).topic is not null) into runnable, listening;
  perform route_jobs(runnable);
  return listening;
end $$;

-- Adds an event to the calling instance for each error or escalation that a step has thrown to it. Returns those
-- callers, which are yet to be woken.
-- Locks: the caller holds the instances' trees, which the calling instances are in too.
create or replace function throw_to_callers(steps step[]) returns bigint[] language plpgsql as $$
declare
  callers bigint[];
begin
  with told as (
    insert into event (owner, wait, kind, data, as_of)
    select served.owner, served.id, 'thrown', data, s.as_of
    from unnest(steps) s, waits_of(array[s.instance]) served, unnest(thrown) with ordinality t (data, n)
    where thrown is not null order by s.instance, n returning owner)
  select array_agg(owner) into callers from told;
  return callers;
end $$;

-- Stores the reports of a batch of steps, as `complete` does for other jobs. Each instance then ends, waits, or is
-- ready for its next step.
-- Locks: takes new job types' rows, then the instances' trees and their leases, and then topics' locks if they are free.
create or replace function complete_steps(leases bigint[], jobs bigint[], reports jsonb)
returns void language plpgsql {{entry}} set lock_timeout = '1s' as $$
declare
  steps step[] := array(select s from jsonb_populate_recordset(null::step, reports) s);
  names constant text[] := array(select distinct o.type from unnest(steps) s, unnest(opened) o where o.type is not null);
  accepted integer[];
  listening wait[];
  callers bigint[];
begin
  perform intern(names);
  accepted := fence_reports(leases, jobs);
  if cardinality(accepted) < cardinality(jobs) then
    steps := array(select s from unnest(steps) s where s.instance in (select jobs[n] from unnest(accepted) n));
  end if;
  perform write_state(steps);
  listening := consume_events(steps);
  listening := listening || open_waits(steps, names);
  if listening <> '{}' then
    perform look_for_messages(array(
      select w from unnest(listening) w
        where (w.owner, w.id) not in (select instance, unnest(closed) from unnest(steps))));
  end if;
  callers := throw_to_callers(steps);
  perform end_jobs(array(select (instance, 'succeeded', result, null, null, null)::ending
    from unnest(steps) where result is not null));
  perform wake_jobs(callers);
  perform end_steps(array_agg(instance), array_agg(more)) from unnest(steps) where result is null;
  -- Waits are closed last. That may cancel a called instance whose own step is among these, which must be stored first.
  update incident set resolved_at = clock() where ctid = any(array(
    select (select ctid from incident where (instance, wait) = (s.instance, wanted) and resolved_at is null)
    from unnest(steps) s, unnest(closed) wanted));
  perform close_waits(array_agg(instance), array_agg(wanted)) from unnest(steps), unnest(closed) wanted;
end $$;
