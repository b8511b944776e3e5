-- What an operator does to jobs. Each action takes jobs with their subtrees, and returns how many it changed.

create or replace function live_jobs(jobs bigint[]) returns bigint[] language plpgsql stable as $$
begin
  return array(select id from job where id = any(jobs) and (select true from outcome where job = id) is null);
end $$;

create or replace function cancel_jobs(tops bigint[]) returns integer language plpgsql as $$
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

-- A running job goes on to its end, and whatever it returns or retries is paused. Dead and cancelled jobs
-- are flagged too, for when they are retried.
create or replace function set_paused(tops bigint[], pause boolean) returns integer language plpgsql as $$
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

create or replace function delete_tree(top bigint) returns integer language plpgsql as $$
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

create or replace function refuse(reason text, first anyelement, second anycompatible) returns void language plpgsql as $$
begin
  raise exception using errcode = 'LW003', message = format(reason, first, second);
end $$;

-- Carries out an action. A job that is refused is left as it was, and the transaction goes on.
create or replace function act(action text, jobs bigint[]) returns json language plpgsql {{entry}} as $$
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
