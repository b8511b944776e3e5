-- The way from "waits for no child" to "ready", and back.

-- The row of `ready` that holds a job, if one does.
create or replace function ready_row(job_type integer, level integer, job_tenant text, id bigint)
returns table (last bigint) language sql stable as $$
  select last from ready
  where (type, priority, tenant) = (job_type, level, job_tenant) and last between id and id | 63 and id = any(jobs)
  order by last limit 1
$$;

-- Puts live jobs into the first place that holds them up, or else into `ready`. `passed` names the line,
-- 'group' or 'key', that they have been through.
create or replace function route_jobs(jobs bigint[], passed text default '') returns void language plpgsql as $$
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
        when unique_key is not null and exists (select from follow_up_of(type, unique_key) next where next.id = job.id) then 'held'
        when group_key is not null and passed = '' then 'group_queue'
        when paused or cancel_pending then 'held'
        when run_at > (select clock()) then 'scheduled'
        when limit_key is not null then 'limit_queue'
        else 'ready' end as place
      from job where id = any(jobs) group by type, priority, tenant, place, id / 64
    ), made_ready as (
      insert into ready select type, priority, last, tenant, ids from routed where place = 'ready'
    )
    select place, array_agg(job) as jobs from (select place, unnest(ids) as job from routed where place <> 'ready') held_up
    group by place
  loop
    case detour.place
      when 'group_queue' then perform join_group_queues(detour.jobs);
      when 'held' then insert into held select unnest(detour.jobs);
      when 'scheduled' then insert into scheduled select type, run_at, id from job where id = any(detour.jobs);
      when 'limit_queue' then perform join_limit_queues(detour.jobs);
    end case;
  end loop;
  perform notify_workers();
end $$;

-- Offers jobs that were inserted some time ago. They join their groups behind those that came since.
create or replace function route_jobs_to_back(jobs bigint[]) returns void language plpgsql as $$
begin
  if jobs <> '{}' then
    update job set turn = nextval('job_id') where id = any(jobs) and group_key is not null;
    perform route_jobs(jobs);
  end if;
end $$;

-- Puts some of a claim's jobs in `held` after all, and returns the others.
create or replace function hold_back(claimed bigint[], unwanted bigint[]) returns bigint[] language plpgsql as $$
begin
  perform free_permits(unwanted);
  insert into held select unnest(unwanted);
  return array(select id from unnest(claimed) id where id not in (select unnest(unwanted)));
end $$;

-- Takes jobs out of `held`, and returns those that were there. Their trees must be locked.
create or replace function take_held(jobs bigint[]) returns bigint[] language plpgsql as $$
begin
  with gone as (delete from held where job = any(jobs) returning job) select array(select job from gone) into jobs;
  return jobs;
end $$;

create or replace function release_held(jobs bigint[]) returns void language plpgsql as $$
begin
  perform route_jobs(take_held(jobs), 'group');
end $$;

-- Offers jobs again that a worker had claimed.
create or replace function requeue(jobs bigint[]) returns void language plpgsql as $$
begin
  perform make_joinable(jobs);
  perform route_jobs(jobs, 'group');
end $$;

-- Makes due jobs ready. Returns the seconds until the next one of these types is due.
create or replace function promote_due_jobs(types integer[]) returns double precision language plpgsql as $$
declare
  next_at timestamptz;
  due bigint[];
begin
  perform review_keys();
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
    perform route_jobs(due, 'group');
  end loop;
  return date_part('epoch', next_at - clock());
end $$;

-- The tenants with ready jobs of one type and priority whose turn comes after a given one's. Turns go down
-- the alphabet, since a tenant's newest entries are the least likely to be dead.
create or replace function tenants_after(wanted_type integer, level integer, previous text, most integer)
returns text[] language plpgsql stable as $$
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

-- Takes all of a type's jobs from one priority down to just above another, or as many whole priorities as
-- `most` allows. Where each job has a priority of its own, this spares them a round of statements each.
create or replace function take_priorities(wanted_type integer, level integer, floor integer, most integer)
returns bigint[] language plpgsql as $$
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

-- Takes up to `most` jobs of one type and priority: equal shares of each tenant's oldest, by turns. Of the
-- jobs without a tenant, it takes only those after `mark`. With a `floor`, it may take lower priorities too.
create or replace function take_ready(
  wanted_type integer, level integer, floor integer, inout mark bigint, inout turn text, most integer, out jobs bigint[]
) language plpgsql as $$
declare
  tenants text[];
  share integer;
  round record;
begin
  if floor is not null then
    jobs := take_priorities(wanted_type, level, floor, most);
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

-- Takes given jobs out of `ready`, and returns those that were there. The other jobs of their rows cannot be
-- claimed until the commit.
create or replace function remove_from_ready(wanted bigint[]) returns bigint[] language plpgsql as $$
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
      removed := removed || remove_from_ready(missed);
    end if;
  end loop;
  return removed;
end $$;

-- Takes jobs from the places between their group's line and a worker, and returns those that were there.
-- It follows the way that claims move jobs and waits for one under way, so none slips through: every move
-- in the other direction needs the tree's lock.
create or replace function dequeue_admitted(jobs bigint[]) returns bigint[] language plpgsql as $$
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
  recalled := recalled || leave_limit_queues(jobs);
  were_ready := remove_from_ready(jobs);
  perform free_permits(were_ready);
  return recalled || were_ready;
end $$;

-- Takes jobs out of every line and queue. Returns those that it is too late for, since they are running.
create or replace function dequeue_jobs(wanted bigint[]) returns bigint[] language plpgsql as $$
declare
  unwanted constant int8multirange := id_set(wanted);
  leased bigint[];
begin
  delete from group_queue where ctid = any(group_queue_rows(wanted));
  perform dequeue_admitted(wanted);
  delete from held where job = any(wanted); -- last, since a claim may move a job there from `ready`
  leased := array(select job from lease, members(jobs * unwanted) where jobs && unwanted);
  perform free_groups(array(select unnest(wanted) except select unnest(leased)));
  return array(select id from job where id = any(leased) and not cancel_pending);
end $$;
