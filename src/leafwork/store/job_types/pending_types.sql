-- New job types in a caller's transaction, which may stay open for long. A row inserted into `job_type` would make
-- everybody else who brings that name wait, and two callers could deadlock. So the type is listed in `pending_type`
-- instead, and a trigger moves it to `job_type` as the transaction commits.
--
-- All transactions that bring the same name must give it the same index, although they cannot see each other's rows.
-- So each *announces* the index by sharing an advisory lock whose two keys are the name's hash and the index, and the
-- others find that in `pg_locks`.

-- The first key of the lock that announces a name's index.
-- Locks: none.
create or replace function type_name_hash(name text) returns integer language sql immutable as $$
  select hashtext({{schema_name}} || '.' || name)
$$;

-- The indexes that other open transactions have announced for these names.
-- Locks: none.
create or replace function announced_indexes(names text[]) returns table (name text, index integer) language sql as $$
  select distinct on (name) name, objid::integer from pg_locks, unnest(names) name
  where locktype = 'advisory' and objsubid = 2 and classid = type_name_hash(name)::oid and pid is distinct from pg_backend_pid()
    and database = (select oid from pg_database where datname = current_database())
$$;

-- Announces an index for a name, and returns it. Only the first of the transactions that bring the name draws one.
-- Locks: tries an advisory lock for the name, and shares the one that announces the index.
create or replace function announce_index(wanted text, out chosen integer) language plpgsql as $$
declare
  is_first boolean;
begin
  loop
    is_first := try_lock('new type ' || wanted);
    chosen := (select index from announced_indexes(array[wanted]));
    if chosen is null and is_first then
      chosen := nextval('job_type_index');
      continue when (select true from job_type where index = chosen); -- a row that was added by hand
    end if;
    exit when chosen is not null;
    perform pg_sleep(0.001); -- the first is about to announce it
  end loop;
  perform pg_advisory_xact_lock_shared(type_name_hash(wanted), chosen);
end $$;

-- Waits for a transaction that has inserted this name with `intern`, and so may have missed its announcement.
-- Locks: takes the type's row, and gives it up again by rolling back.
create or replace function wait_for_intern(wanted text, chosen integer) returns void language plpgsql as $$
begin
  insert into job_type values (chosen, wanted) on conflict do nothing;
  raise sqlstate 'LW000';
exception when sqlstate 'LW000' then
  return;
end $$;

-- As `intern`, but nobody has to wait for this transaction. The server has room for only so many locks, so a
-- transaction that brings over a hundred names interns the rest.
-- Locks: as announce_index and wait_for_intern, and for those others as intern.
create or replace function intern_at_commit(names text[]) returns void language plpgsql as $$
declare
  wanted text;
  chosen integer;
begin
  if cardinality(names) + (select count(*) from pending_type) > 100 then
    perform intern(names);
    return;
  end if;
  foreach wanted in array names loop
    chosen := announce_index(wanted);
    perform wait_for_intern(wanted, chosen);
    insert into pending_type select wanted, chosen where unknown_names(array[wanted]) <> '{}';
  end loop;
end $$;

-- Moves the pending types to `job_type`. The trigger's first call does that for all. It has its owner's rights, like
-- `enqueue_tree`, whose callers need none on the tables.
-- Locks: takes the types' rows, by name, waiting for a transaction that is adding the same name.
create or replace function store_pending_types() returns trigger language plpgsql security definer {{entry}} as $$
declare
  pending pending_type;
begin
  for pending in select * from pending_type order by name collate "C" loop
    insert into job_type values (pending.index, pending.name) on conflict do nothing;
    if (select index from job_type where name = pending.name) is distinct from pending.index then
      raise serialization_failure using message = format(
        'another transaction has given the new job type %L another index. Run this one again.', pending.name);
    end if;
    delete from pending_type where name = pending.name;
  end loop;
  return null;
end $$;

select call_at_commit('pending_type', 'store_pending_types');
