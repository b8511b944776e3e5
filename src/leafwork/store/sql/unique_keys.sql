-- Unique keys: one live job for each type, tenant and key.

-- Neither part may hold a control character.
create or replace function scoped_key(tenant text, key text) returns text language sql immutable as $$
  select coalesce(tenant || chr(31), '') || key
$$;

-- Takes each key for the given job where it is free. Returns, for each, the job that held it already.
create or replace function reserve_keys(types integer[], keys text[], jobs bigint[])
returns bigint[] language plpgsql as $$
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

-- Whether a node whose key is taken is simply left out, rather than its owner refused.
create or replace function yields(on_duplicate text, parent integer, childless boolean, required boolean)
returns boolean language sql immutable as $$
  select case
    when parent < 0 and required then false
    when on_duplicate = 'skip' and parent <> 0 then true
    else parent <= 0 and childless and on_duplicate is distinct from 'error'
  end
$$;

create or replace function duplicate(node integer, fatal boolean, kind kind, existing bigint)
returns refusal language sql immutable as $$
  select node, fatal, 'DuplicateJob', case when fatal then format(
    '%L with unique key %L %s, so nothing was inserted.', kind.type, kind.unique_key,
    coalesce('is already held by job ' || existing, 'occurs twice')) end, existing
$$;

-- Takes the keys of the nodes that have an id, and clears the id of each node that must stay out.
--
-- All keys are taken first, in the lock order. Only then are the nodes judged, in pre-order, because a
-- node below a skipped one has no claim to its key. Keys that went unused are given back at the end.
create or replace function take_keys(
  forest forest, inout ids bigint[], kinds kind[], types integer[], tenants text[], required boolean,
  out refusals refusal[]
) language plpgsql as $$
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

-- Gives the jobs in the way the arguments and options of the nodes that asked for that, the last one's if
-- several did. A job that runs, has ended or has children stays as it is.
create or replace function replace_jobs(forest forest, kinds kind[], refusals refusal[])
returns void language plpgsql as $$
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

-- Frees the keys of jobs that have ended. After a success, `unique_for` keeps a key for that much longer.
create or replace function free_keys(jobs bigint[], succeeded boolean) returns void language plpgsql as $$
declare
  kept unique_key[];
begin
  with freed as (
    delete from unique_key where ctid = any(array(
      select (select ctid from unique_key where type = job.type and key = job.unique_key and job = job.id)
      from job where id = any(jobs))))
  select array_agg((type, unique_key, id, clock() + seconds(unique_for), null, null)::unique_key) into kept
  from job where succeeded and id = any(jobs) and unique_for > 0;
  if kept is not null then
    insert into unique_key select * from unnest(kept);
  end if;
end $$;
