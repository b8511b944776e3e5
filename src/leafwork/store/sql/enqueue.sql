-- Inserting trees.

-- Writes the nodes that have an id. `hosts` has, for each owner, the job that its -1 nodes go under.
create or replace function write_nodes(
  forest forest, ids bigint[], kinds kind[], types integer[], hosts bigint[]
) returns void language plpgsql as $$
declare
  kind_of constant integer[] := forest.kind_of;
  parents constant integer[] := forest.parents;
  owners constant integer[] := forest.owners;
  names constant text[] := array(select json_array_elements_text(forest.names));
  declared constant integer[] := array(
    select coalesce((kinds[k]).priority, (select priority from task where type = types[k]))
    from generate_subscripts(kinds, 1) k);
  roots bigint[] := ids;
  priorities integer[] := array(select declared[k] from unnest(kind_of) k);
  pending integer[] := array_fill(0, array[cardinality(ids)]);
  inherited record;
  up integer;
begin
  -- In pre-order a parent comes before its children, so one pass hands roots and priorities down.
  if 0 <> any(parents) then
    for node in 1 .. cardinality(ids) loop
      up := parents[node];
      continue when up = 0 or ids[node] is null;
      if up > 0 then
        pending[up] := pending[up] + 1;
        roots[node] := roots[up];
        priorities[node] := coalesce(priorities[node], priorities[up]);
      else
        select root, priority into inherited from job where id = hosts[owners[node]];
        roots[node] := inherited.root;
        priorities[node] := coalesce(priorities[node], inherited.priority);
      end if;
    end loop;
    insert into waiting
    select id, children, 0 from unnest(ids, pending) node (id, children) where children > 0;
  end if;

  insert into job (
    id, root, parent, created_at, run_at, type, priority, has_children, args, name,
    max_attempts, timeout, keep, unique_key, on_failure)
  select
    ids[n], roots[n], case when parents[n] < 0 then hosts[owners[n]] else ids[parents[n]] end,
    clock(), coalesce((kind).run_at, clock() + seconds((kind).delay), clock()),
    types[kind_of[n]], coalesce(priorities[n], 0), pending[n] > 0, args::text, names[n],
    (kind).max_attempts, (kind).timeout, (kind).keep, (kind).unique_key, (kind).on_failure
  from (
    select args, n::integer, kinds[kind_of[n]] as kind
    from json_array_elements(forest.args) with ordinality node (args, n) where ids[n] is not null offset 0
  ) node;
  perform offer(array(select id from unnest(ids, pending) node (id, children) where children = 0 and id is not null));
end $$;

-- Inserts the nodes of the wanted owners (all, if null). The hosts' trees must be locked.
-- `required` says that a node which goes under a host may not be left out as a duplicate.
create or replace function plant(
  forest forest, hosts bigint[], wanted integer[], required boolean, out ids bigint[], out refusals refusal[]
) language plpgsql as $$
declare
  kinds constant kind[] := array(select k from json_populate_recordset(null::kind, forest.kinds) k);
  names constant text[] := array(select distinct type from unnest(kinds));
  indexes constant integer[] := usable_indexes(names);
  types constant integer[] := array(select indexes[array_position(names, type)] from unnest(kinds));
  owners constant integer[] := forest.owners;
  duplicates refusal[];
begin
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
    from unnest(owners) owner);
  if exists (select from unnest(kinds) where unique_key is not null) then
    select * into ids, duplicates from take_keys(forest, ids, kinds, types, required);
    refusals := refusals || duplicates;
  end if;
  perform write_nodes(forest, ids, kinds, types, hosts);
end $$;

create or replace function type_names(forest forest) returns text[] language sql immutable as $$
  select array(select distinct type from json_to_recordset(forest.kinds) kind (type text))
$$;

-- A refusal is returned rather than raised, which leaves the caller's transaction usable.
--
-- A new name that is interned here stays locked until that transaction ends, and two transactions can
-- deadlock over two names. A caller with a second connection forbids it, and is told what to intern there.
create or replace function enqueue_forest(forest forest, host bigint, may_intern boolean)
returns json language plpgsql {{entry}} as $$
declare
  unknown constant text[] := unknown_names(type_names(forest));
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
    perform from waiting where job = host for no key update;
    if not found then
      return json_build_object('refusals', array[(1, true, 'ParentNotFound', format(
        'job %s %s, so nothing was inserted. Only a job that still waits for a child can take another.', host,
        coalesce((select 'is ' || state from job_status where id = host), 'does not exist')), null)::refusal]);
    end if;
  end if;
  planted := plant(forest, array[host], null, false);
  if host is not null then
    select count(id) into added from unnest(planted.ids, forest.parents) node (id, parent) where parent < 0;
    update waiting set pending = pending + added where job = host;
  end if;
  return json_build_object('ids', planted.ids, 'refusals', planted.refusals);
end $$;
