-- Ordered groups. A job joins its group's line, and a claim makes the first in line the head.

create or replace function join_group_queues(jobs bigint[]) returns void language plpgsql as $$
declare
  keys text[];
begin
  with joined as (
    insert into group_queue select group_key, coalesce(turn, id), id from job where id = any(jobs) returning key, turn)
  select array(select key from joined group by key order by min(turn)) into keys;
  perform request_admission(-1, keys);
end $$;

create or replace function group_queue_rows(jobs bigint[]) returns tid[] language plpgsql stable as $$
begin
  return array(
    select (select ctid from group_queue where (key, turn) = (group_key, coalesce(job.turn, id)))
    from job where id = any(jobs) and group_key is not null);
end $$;

-- Ends the turn of those jobs that are the head of a group.
create or replace function free_groups(jobs bigint[]) returns void language plpgsql as $$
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
    perform request_admission(-1, keys);
    perform notify_workers();
  end if;
end $$;

-- Gives each of these groups a head if it has none. The caller holds the lock on group knocks.
create or replace function advance_group_queues(keys text[]) returns void language plpgsql as $$
declare
  firsts constant tid[] := array(
    select first.ctid from unnest(keys) wanted,
    lateral (select ctid from group_queue where key = wanted order by turn limit 1) first
    where (select true from group_head where key = wanted) is null);
  heads bigint[];
begin
  with moved as (
    delete from group_queue where ctid = any(array(select ctid from group_queue where ctid = any(firsts) for update skip locked))
    returning key, job
  ), crowned as (insert into group_head select * from moved)
  select array(select job from moved) into heads;
  if cardinality(heads) < cardinality(firsts) then
    -- Somebody is cancelling or pausing a first in line. Until that is settled, nobody may pass it.
    perform request_admission(-1, array(
      select wanted from unnest(keys) wanted where (select true from group_head where key = wanted) is null
    ), clock() + seconds(0.05));
  end if;
  perform route_jobs(heads, 'group');
end $$;
