-- Unique keys, as an insert takes them. A key is one type's and one tenant's. It has one holder, and at most
-- one follow-up, which waits for the holder to end. unique_starts.sql has what happens after the insert.

-- Neither part may hold a control character.
create or replace function scoped_key(tenant text, key text) returns text language sql immutable as $$
  select coalesce(tenant || chr(31), '') || key
$$;

-- The job that a new one with this key would duplicate. Null if the key is free, although its row is still there.
create or replace function job_in_the_way(entry unique_key) returns table (id bigint) language sql stable as $$
  select case
    when (select live from is_live(entry.follow_up)) then entry.follow_up
    when (select live from is_live(entry.job)) or (select until from unique_until(entry)) > clock() then entry.job
    when entry.not_before > clock() then entry.previous end
$$;

-- What becomes of a node whose key is taken: 'error', 'ignore', 'follow' or 'replace'. `parent` is as in a forest.
create or replace function duplicate_policy(spec job_spec, parent integer, childless boolean, required boolean)
returns text language sql immutable as $$
  select case
    when parent < 0 and required then 'error'
    when spec.on_duplicate = 'skip' and (parent <> 0 or childless) then 'ignore'
    when parent < 0 and childless and spec.on_duplicate = 'ignore' then 'ignore'
    when parent <> 0 or not childless then 'error'
    else coalesce(spec.on_duplicate, case when spec.unique_for > 0 then 'ignore' else 'follow' end)
  end
$$;

-- Locks the rows of these keys, and deletes those whose job is no longer in the way.
create or replace function lock_keys(types integer[], keys text[]) returns void language plpgsql as $$
begin
  perform from (select * from unnest(types, keys) k (type, key) order by type, key collate "C") wanted,
  lateral (select from unique_key where type = wanted.type and key = wanted.key for update) locked;
  delete from unique_key where ctid = any(array(
    select lapsed.ctid from unnest(types, keys) wanted (type, key), lateral (
      select ctid from unique_key entry
      where type = wanted.type and key = wanted.key and (select id from job_in_the_way(entry)) is null offset 0) lapsed));
end $$;

-- Takes each key for the given job where it is free. `holders` has, for each key, the job in the way.
--
-- `policies` has the duplicate_policy of each key's nodes. Unless that is 'error', this transaction joins the
-- job in the way. Those that it is too late to join are `started`. Their keys are locked, so that they can be
-- given a follow-up.
create or replace function reserve_keys(
  types integer[], keys text[], jobs bigint[], policies text[], out holders bigint[], out started int8multirange
) language plpgsql as $$
declare
  taken bigint[] := '{}';
  locked int8multirange := '{}'; -- holders whose keys this has locked
  joined int8multirange;
  unsettled record;
begin
  -- Until its key is locked, a job in the way may end or get a follow-up, and so each lock calls for a new look.
  loop
    with inserted as (
      insert into unique_key (type, key, job)
      select * from unnest(types, keys, jobs) wanted (type, key, job) where job not in (select unnest(taken))
      order by type, key collate "C" on conflict do nothing returning job)
    select taken || array(select job from inserted) into taken;
    if cardinality(taken) = cardinality(jobs) then
      holders := '{}';
      started := '{}';
      return;
    end if;
    -- An old snapshot may show a second row: one that was deleted before this transaction took the key.
    holders := array(
      select case when wanted.job not in (select unnest(taken)) then (
        select max(id) from unique_key entry, job_in_the_way(entry) where type = wanted.type and key = wanted.key) end
      from unnest(types, keys, jobs) wanted (type, key, job));
    joined := join_unstarted(holders, policies);
    started := id_set(array(
      select holder from unnest(holders, policies) wish (holder, policy)
      where policy in ('follow', 'replace') and not holder <@ joined));
    select array_agg(type) as types, array_agg(key) as keys into unsettled
    from unnest(types, keys, jobs, holders) wanted (type, key, job, holder)
    where case when holder is null then job not in (select unnest(taken)) else holder <@ started and not holder <@ locked end;
    exit when unsettled.keys is null;
    perform lock_keys(unsettled.types, unsettled.keys);
    locked := locked + started;
  end loop;
end $$;

create or replace function duplicate(node integer, fatal boolean, spec job_spec, existing bigint)
returns refusal language sql immutable as $$
  select node, fatal, 'DuplicateJob', case when fatal then format(
    '%L with unique key %L %s, so nothing was inserted.', spec.type, spec.unique_key,
    coalesce('is already held by job ' || existing, 'occurs twice')) end, existing
$$;

-- The distinct keys of the nodes that have an id. `key_of` and `policies` have an element for each node: its
-- key's place in the other arrays, and its duplicate_policy. For each key, `first_jobs` has its first node's id,
-- and `key_policies` the most far-reaching policy of its nodes.
create or replace function forest_keys(
  forest forest, ids bigint[], specs job_spec[], types integer[], tenants text[], required boolean,
  out key_of integer[], out policies text[], out key_types integer[], out keys text[], out first_jobs bigint[],
  out key_policies text[]
) language plpgsql as $$
declare
  spec_of constant integer[] := forest.spec_of;
  parents constant integer[] := forest.parents;
  reach constant text[] := '{error,ignore,follow,replace}';
begin
  with node as (
    select n, type, case when ids[n] is not null then scoped_key(tenants[n], (spec).unique_key) end as key,
      duplicate_policy(spec, parents[n], parents[n + 1] is distinct from n, required) as policy
    from (select n, types[spec_of[n]] as type, specs[spec_of[n]] as spec from generate_subscripts(ids, 1) n offset 0) typed
  ), ranked as (
    select *, dense_rank() over (order by key collate "C", type) as place from node
  ), by_node as (
    select array_agg(case when key is not null then place end) as places, array_agg(policy) as chosen
    from (select * from ranked order by n) ordered
  )
  select (select places from by_node), (select chosen from by_node),
    array_agg(type), array_agg(key), array_agg(ids[n]), array_agg(reach[furthest])
  into key_of, policies, key_types, keys, first_jobs, key_policies
  from (
    select min(type) as type, min(key collate "C") as key, min(n) as n, max(array_position(reach, policy)) as furthest
    from ranked where key is not null group by place order by place) distinct_keys;
end $$;

-- Takes the keys of the nodes that have an id, and clears the id of each node that must stay out.
-- `follow_ups` are the ids of the nodes that are to wait for their key's holder.
--
-- All keys are taken first, in the lock order. Only then are the nodes judged, in pre-order, because a
-- node below a skipped one has no claim to its key. Keys that went unused are given back at the end.
create or replace function take_keys(
  forest forest, inout ids bigint[], specs job_spec[], types integer[], tenants text[], required boolean,
  out refusals refusal[], out follow_ups bigint[]
) language plpgsql as $$
declare
  spec_of constant integer[] := forest.spec_of;
  parents constant integer[] := forest.parents;
  owners constant integer[] := forest.owners;
  key_of integer[];
  policies text[];
  key_types integer[];
  keys text[];
  reserved_for bigint[];
  key_policies text[];
  holders bigint[];
  started int8multirange;
  takers integer[]; -- for each key, the node that is inserted as its holder
  followers integer[]; -- and the one that is inserted as its follow-up
  k integer;
  first integer := 1; -- the present owner's first node
  refused integer := 0;
  kept integer := 0; -- how many refusals there were before the present owner
  fatal boolean;
begin
  select * into key_of, policies, key_types, keys, reserved_for, key_policies
  from forest_keys(forest, ids, specs, types, tenants, required);
  refusals := '{}';
  follow_ups := '{}';
  if keys is null then
    return;
  end if;
  select * into holders, started from reserve_keys(key_types, keys, reserved_for, key_policies);
  takers := array_fill(null::integer, array[cardinality(keys)]);
  followers := takers;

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
    elsif followers[k] is null and policies[node] in ('follow', 'replace')
      and (holders[k] <@ started or parents[takers[k]] <> 0 or parents[takers[k] + 1] = takers[k])
    then
      followers[k] := node;
    else
      fatal := policies[node] = 'error';
      ids[node] := null;
      if fatal then
        refused := owners[node];
        refusals := refusals[:kept];
        for earlier in first .. node - 1 loop
          ids[earlier] := null;
          if takers[key_of[earlier]] = earlier then
            takers[key_of[earlier]] := null;
          elsif followers[key_of[earlier]] = earlier then
            followers[key_of[earlier]] := null;
          end if;
        end loop;
      end if;
      refusals := array_append(
        refusals, duplicate(node, fatal, specs[spec_of[node]], coalesce(ids[followers[k]], ids[takers[k]], holders[k])));
    end if;
  end loop;
  follow_ups := array(select ids[follower] from unnest(followers) follower);
  perform assign_keys(key_types, keys, reserved_for, holders, array(select ids[taker] from unnest(takers) taker), follow_ups);
  follow_ups := array_remove(follow_ups, null);
end $$;

-- Stores each key's new holder, where that is not the job for which it was reserved, and its new follow-up.
create or replace function assign_keys(
  types integer[], keys text[], reserved_for bigint[], holders bigint[], takers bigint[], follow_ups bigint[]
) returns void language plpgsql as $$
declare
  change record;
begin
  for change in
    select * from unnest(types, keys, reserved_for, holders, takers, follow_ups) wanted (type, key, reserved, holder, taker, follow_up)
    where follow_up is not null or (holder is null and taker is distinct from reserved)
  loop
    if coalesce(change.holder, change.taker) is null then
      delete from unique_key where (type, key, job) = (change.type, change.key, change.reserved);
    else
      update unique_key set job = coalesce(change.taker, job), follow_up = change.follow_up
      where (type, key) = (change.type, change.key);
    end if;
  end loop;
end $$;

-- Gives the jobs in the way the arguments and options of the nodes that asked for that, the last one's if
-- several did. This transaction has joined or inserted those jobs, so none of them can have started.
create or replace function replace_jobs(forest forest, specs job_spec[], refusals refusal[])
returns void language plpgsql as $$
declare
  spec_of constant integer[] := forest.spec_of;
  owners constant integer[] := forest.owners;
  wishes constant refusal[] := array(
    select distinct on (existing) r from unnest(refusals) r
    where (specs[spec_of[node]]).on_duplicate = 'replace'
      and owners[node] not in (select owners[node] from unnest(refusals) where fatal)
    order by existing, node desc);
  targets constant bigint[] := array(select existing from unnest(wishes));
  texts text[];
  wish refusal;
  wanted job_spec;
begin
  if wishes = '{}' then
    return;
  end if;
  perform lock_trees(targets);
  perform dequeue_jobs(targets);
  update unstarted set closed = false where job = any(targets) and closed::integer = 1; -- not by the partial index
  texts := forest.args;
  foreach wish in array wishes loop
    wanted := specs[spec_of[wish.node]];
    update job set
      args = texts[wish.node], attempts = 0, first_due = null, trace = wanted.trace,
      run_at = greatest(due_time(wanted, clock()), (
        select max(not_before) from unique_key where type = job.type and key = job.unique_key)),
      priority = coalesce(wanted.priority, (select priority from task where type = job.type), priority),
      (max_attempts, timeout, keep, unique_for, group_key, limit_key)
        = (wanted.max_attempts, wanted.timeout, wanted.keep, wanted.unique_for, wanted.group_key, wanted.limit_key)
    where id = wish.existing;
  end loop;
  perform route_jobs_to_back(targets);
end $$;
