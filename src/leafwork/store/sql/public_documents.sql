-- Reading a tree's JSON document, for callers who have only SQL. It takes what jobs/documents.py takes.

create or replace function refuse_input(problem text, place text) returns void language plpgsql as $$
begin
  raise invalid_parameter_value using message = format('%s - at `%s`', problem, place);
end $$;

create or replace function is_name(value jsonb) returns boolean language sql immutable as $$
  select jsonb_typeof(value) = 'string' and length(value #>> '{}') between 1 and {{MAX_NAME_LENGTH}}
    and value #>> '{}' !~ '[\x01-\x1f\x7f-\x9f]'
$$;

create or replace function is_between(value jsonb, low numeric, high numeric) returns boolean language sql immutable as $$
  select case when jsonb_typeof(value) = 'number' then value::numeric between low and high else false end
$$;

-- Without its zone, a time would mean something else in each session.
create or replace function is_time(value jsonb) returns boolean language sql immutable as $$
  select value::text ~* '^"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)"$'
$$;

-- What a field's value must be, if it is not that. Null for a good one.
create or replace function expected_of(field text, value jsonb) returns text language sql immutable as $$
  select case
    when value = 'null' and field not in ('type', 'priority', 'max_attempts', 'keep', 'on_duplicate') then null
    when field in ('type', 'unique', 'group', 'tenant', 'limit_key') and not is_name(value)
      then 'text of 1 to {{MAX_NAME_LENGTH}} characters, none of them a control character'
    when field = 'priority' and (value::text ~ '\.' or not is_between(value, -{{MAX_PRIORITY}}, {{MAX_PRIORITY}}))
      then 'a whole number from -{{MAX_PRIORITY}} to {{MAX_PRIORITY}}'
    when field = 'max_attempts' and (value::text ~ '\.' or not is_between(value, 1, 1e9))
      then 'a whole number from 1 to 1000000000'
    when field in ('keep', 'delay', 'unique_for') and not is_between(value, 0, {{MAX_SECONDS}})
      then 'a number of seconds, from 0 to 100 years'
    when field = 'timeout' and (value = '0' or not is_between(value, 0, {{MAX_SECONDS}}))
      then 'a number of seconds, above 0 and up to 100 years, or null for no limit'
    when field = 'run_at' and not is_time(value)
      then 'a time with its zone, such as "2030-01-31T09:00:00Z"'
    when field = 'deadline' and not (is_time(value) or is_between(value, 0, {{MAX_SECONDS}}))
      then 'a number of seconds, from 0 to 100 years, or a time with its zone'
    when field = 'on_duplicate' and value not in ('"follow"', '"ignore"', '"replace"', '"error"', '"skip"')
      then '"follow", "ignore", "replace", "error" or "skip"'
    when field = 'on_failure' and value not in ('"collect"', '"fail"', '"abort"')
      then '"collect", "fail" or "abort"'
  end
$$;

-- A node's type and options, in the shape of the type `kind`.
create or replace function document_kind(fields jsonb, place text) returns jsonb language plpgsql as $$
declare
  options constant text[] := array[
    'priority', 'max_attempts', 'timeout', 'keep', 'delay', 'run_at', 'unique', 'unique_for', 'on_duplicate',
    'group', 'tenant', 'limit_key', 'on_failure', 'deadline'];
  field text;
  value jsonb;
begin
  if fields -> 'type' is null then
    perform refuse_input('expected an object with a "type"', place);
  end if;
  for field, value in select * from jsonb_each(fields) loop
    if field <> 'type' and field <> all(options) then
      perform refuse_input(format(
        'a job has no option %L. The choices are %s', left(field, 80), array_to_string(options, ', ')), place);
    elsif expected_of(field, value) is not null then
      perform refuse_input(format(
        '%s must be %s, not %s', field, expected_of(field, value), left(value::text, 80)), place);
    end if;
  end loop;
  if fields ->> 'delay' is not null and fields ->> 'run_at' is not null then
    perform refuse_input('give either delay or run_at, not both', place);
  end if;
  return fields - '{unique,group,deadline}'::text[] || jsonb_build_object(
    'unique_key', fields -> 'unique', 'group_key', fields -> 'group',
    -- Stored as 0, which unlike "not given" overrides the task's timeout.
    'timeout', case when fields -> 'timeout' = 'null' then '0' else fields -> 'timeout' end,
    case when jsonb_typeof(fields -> 'deadline') = 'string' then 'deadline_at' else 'deadline' end, fields -> 'deadline');
end $$;

create or replace function document_args(args json, place text) returns json language plpgsql as $$
declare
  size constant integer := octet_length(args::text);
begin
  if json_typeof(args) <> 'object' then
    perform refuse_input(format('args must be a JSON object of arguments by name, not %s', json_typeof(args)), place);
  elsif size > {{MAX_VALUE_BYTES}} then
    perform refuse_input(format(
      'args of %s bytes are past the limit of %s MiB. Store the data elsewhere and pass a reference',
      size, {{MAX_VALUE_BYTES}} >> 20), place);
  elsif size > 2 * {{MAX_VALUE_DEPTH}} and args::jsonb @? 'strict $.**{{{MAX_VALUE_DEPTH}}}.**{1}' then
    perform refuse_input('args are nested deeper than the limit of {{MAX_VALUE_DEPTH}} levels', place);
  end if;
  return coalesce(args, '{}');
end $$;

create or replace function document_children(children json, place text, depth integer)
returns table (n integer, name text, body json) language plpgsql as $$
declare
  misnamed text;
begin
  if json_typeof(children) = 'array' then
    return query select c.n::integer, null, c.body from json_array_elements(children) with ordinality c (body, n);
  elsif json_typeof(children) = 'object' then
    select key into misnamed from json_object_keys(children) key
    group by key having count(*) > 1 or not is_name(to_jsonb(key)) limit 1;
    if found then
      perform refuse_input(format('a child''s name must be unique, and %s, not %s',
        expected_of('type', '""'), to_json(left(misnamed, 80))), place);
    end if;
    return query select c.n::integer, c.name, c.body from json_each(children) with ordinality c (name, body, n);
  else
    perform refuse_input('expected an array or an object', place);
  end if;
  if found and depth >= {{MAX_VALUE_DEPTH}} then
    perform refuse_input('a tree in JSON may be nested {{MAX_VALUE_DEPTH}} levels deep at most', left(place, 60) || '...');
  end if;
end $$;

-- Every node, up to one more than an insert may have. Sorted by `path`, they are in pre-order.
create or replace function document_nodes(document json)
returns table (path integer[], place text, name text, body json) language sql as $$
  with recursive node (path, place, name, body) as (
    select '{}'::integer[], '$', null, document
    union all
    select path || n, place || '.children' || coalesce('.' || child.name, '[' || n - 1 || ']'), child.name, child.body
    from node, document_children(node.body -> 'children', place || '.children', cardinality(path)) child
    where json_typeof(node.body -> 'children') <> 'null')
  select * from node limit {{MAX_INSERT_JOBS}} + 1
$$;

create or replace function document_forest(document json) returns forest language plpgsql as $$
declare
  node record;
  n integer := 0;
  line integer[] := '{0}'; -- for each depth, the position of the parent of the nodes there
  kinds jsonb[];
  kind_of integer[];
  parents integer[];
  args text[];
  names text[];
begin
  for node in
    select *, dense_rank() over (order by fields::text collate "C") as kind, count(*) over () as total from (
      select cardinality(path) + 1 as depth, path, place, name, body -> 'args' as args, (
        select jsonb_object_agg(key, value) from json_each(case when json_typeof(body) = 'object' then body end)
        where key not in ('args', 'children')) as fields
      from document_nodes(document) offset 0) parts
    order by path
  loop
    n := n + 1;
    if node.total > {{MAX_INSERT_JOBS}} then
      perform refuse_input('a tree is limited to {{MAX_INSERT_JOBS}} jobs. Enqueue it in parts', '$');
    elsif n = 1 then
      kinds := array_fill(null::jsonb, array[node.total::integer]);
    end if;
    if kinds[node.kind] is null then
      kinds[node.kind] := document_kind(node.fields, node.place);
    end if;
    kind_of[n] := node.kind;
    parents[n] := line[node.depth];
    line[node.depth + 1] := n;
    args[n] := document_args(node.args, node.place);
    names[n] := node.name;
  end loop;
  return (to_json(array_remove(kinds, null)), kind_of, parents, array_fill(1, array[n]), args, to_json(names));
end $$;
