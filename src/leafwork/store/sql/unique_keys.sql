-- Unique keys: one live job for each type and key.

-- Takes each key for the given job where it is free. Returns, for each, the job that held it already.
create or replace function reserve_keys(types integer[], keys text[], jobs bigint[])
returns bigint[] language plpgsql as $$
declare
  holders bigint[];
begin
  -- A holder may end between the two statements, and then its key is there to be taken.
  loop
    insert into unique_key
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
    coalesce('is already live as job ' || existing, 'occurs twice')) end, existing
$$;

-- Takes the keys of the nodes that have an id, and clears the id of each node that must stay out.
--
-- All keys are taken first, in the lock order. Only then are the nodes judged, in pre-order, because a
-- node below a skipped one has no claim to its key. Keys that went unused are given back at the end.
create or replace function take_keys(
  forest forest, inout ids bigint[], kinds kind[], types integer[], required boolean, out refusals refusal[]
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
    select n, types[kind_of[n]] as type, case when ids[n] is not null then (kinds[kind_of[n]]).unique_key end as key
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

  for k in
    select place from generate_subscripts(keys, 1) place
    where holders[place] is null and ids[takers[place]] is distinct from reserved_for[place]
  loop
    delete from unique_key where type = key_types[k] and key = keys[k];
    insert into unique_key select key_types[k], keys[k], ids[takers[k]] where takers[k] is not null;
  end loop;
end $$;

create or replace function free_keys(jobs bigint[]) returns void language plpgsql as $$
begin
  delete from unique_key where ctid = any(array(
    select (select ctid from unique_key where type = job.type and key = job.unique_key and job = job.id)
    from job where id = any(jobs)));
end $$;
