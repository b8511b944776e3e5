-- The job-type table: reserved types, which are constants, and stored ones.

create or replace view collision as {{collisions}};

create or replace view known_type as
  select index, name, true as reserved from {{reserved}}
  union all
  select index, name, false from job_type
  where index <> all(array(select index from {{reserved}})) and name <> all(array(select name from {{reserved}}));

-- A stored row names the jobs on its index even when it collides: they were enqueued under that name.
create or replace view named_index as
  select index, name from job_type
  union all
  select index, name from {{reserved}} where (select true from job_type where index = reserved.index) is null;

-- The index under which each name is enqueued and claimed: null if it has none, or a contested one.
create or replace function usable_indexes(names text[]) returns integer[] language plpgsql stable as $$
begin
  return array(
    select (
      select index from known_type
      where name = wanted and (not reserved or (select true from job_type where index = known_type.index) is null))
    from unnest(names) wanted);
end $$;

create or replace function unknown_names(names text[]) returns text[] language plpgsql stable as $$
begin
  return array(
    select wanted from unnest(names) wanted
    where (select true from job_type where name = wanted) is null
      and wanted <> all(array(select name from {{reserved}})));
end $$;

create or replace function intern(names text[]) returns void language plpgsql {{entry}} as $$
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

create or replace function intern_one(wanted text) returns integer language plpgsql {{entry}} as $$
begin
  perform intern(array[wanted]);
  return (select index from known_type where name = wanted);
end $$;

-- Records what a worker's tasks declare. Types are written in one order, as many workers start at once.
create or replace function declare_tasks(tasks json) returns void language plpgsql {{entry}} as $$
begin
  perform intern(array(select value ->> 'name' from json_array_elements(tasks)));
  insert into task
  select (json_populate_record(row(known.index, null, null, null, null, null)::task, value)).*
  from json_array_elements(tasks),
  lateral (select index from known_type where name = value ->> 'name' and not reserved offset 0) known
  order by known.index
  on conflict (type) do update
  set (queue, priority, max_attempts, timeout, keep)
    = (excluded.queue, excluded.priority, excluded.max_attempts, excluded.timeout, excluded.keep);
end $$;

-- Indexes that live jobs carry and that no name stands for.
create or replace function orphaned_indexes() returns json language sql stable {{entry}} as $$
  select coalesce(json_agg(orphan order by index), '[]') from (
    select type as index, count(*) as jobs from (
      select type from ready, generate_series(first, last)
      union all select type from scheduled
      union all select (select type from job where id = waiting.job) from waiting
    ) live
    group by type having (select true from named_index where index = type) is null
  ) orphan
$$;

-- Moves each colliding type, with its jobs, to a fresh index. One whose name was taken gets a new name too.
create or replace function repair_types() returns json language plpgsql {{entry}}
set enable_seqscan = on set lock_timeout = '10s' as $$
declare
  stale record;
  fresh job_type;
  moves jsonb := '[]';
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
    update job set type = fresh.index where type = stale.index;
    update scheduled set type = fresh.index where type = stale.index;
    update ready set type = fresh.index where type = stale.index;
    update unique_key set type = fresh.index where type = stale.index;
    update task set type = fresh.index where type = stale.index;
    moves := moves || jsonb_build_object(
      'name', stale.name, 'index', stale.index, 'newName', fresh.name, 'newIndex', fresh.index);
  end loop;
  perform ring();
  return moves;
end $$;
