-- Handing jobs to workers.

-- The outcomes of a job's children after a given one, as JSON: [[child, ...], whether more follow].
-- A page ends after `most` children, or before the one that would take it past `bytes`.
-- A child's type is named only where it differs from the one before.
create or replace function children_page(parent_id bigint, after bigint, most integer, bytes integer)
returns table (page text) language sql stable as $$
  select concat('[[', string_agg(concat(
      '[', id, ',"', state, '",', coalesce(result, 'null'), ',',
      case when same_type then 'null' else coalesce((select to_json(name) from named_index where index = type), '""') end,
      case when name is not null or error is not null then
        concat(',', coalesce(to_json(name), 'null'), ',', coalesce(to_json(error), 'null')) end,
      ']'), ',') filter (where fits),
    '],', to_json((count(*) = most or not bool_and(fits)) is true), ']')
  from (
    select *, type = lag(type) over so_far as same_type,
      sum(coalesce(octet_length(result), octet_length(error), 0)) over so_far <= bytes as fits
    from (select id, type, name from job where parent = parent_id and id > after order by id limit most) child,
    lateral (select state, result, error from outcome where job = child.id offset 0) outcome
    window so_far as (order by id rows unbounded preceding)
  ) child
$$;

-- Claimed jobs as JSON arrays, in the order of ClaimedJob's fields (claims.py). Large arguments and long
-- lists of children are left to be loaded when the job starts, so that a batch stays small.
create or replace function describe(jobs bigint[]) returns text language plpgsql stable as $$
begin
  return (
    select string_agg(concat(
      '[', id, ',', root, ',', attempts + 1, ',', (date_part('epoch', run_at) * 1e6)::bigint, ',',
      case when octet_length(args) <= 32768 then args else 'null' end,
      case when has_children or timeout is not null then concat(
        ',', coalesce(to_json(timeout), 'null'), ',', coalesce(to_json(on_failure), 'null'), ',',
        case when has_children then (select page from children_page(id, 0, 100, 32768)) else 'null' end) end,
      ']'), ',')
    from (select * from job where id = any(jobs) order by id) job);
end $$;

-- Leases up to `most` jobs of the named types: the most urgent first, shared out among the types that have
-- some at that priority, and the oldest of each type.
--
-- A busy queue's index starts with many dead entries. So the answer marks, for each type, the priority and
-- job where it stopped, and a claim that is given those marks goes on from there. That hides older jobs
-- which have become ready since, so a worker leaves them out now and then, and before it concludes that
-- there is no work. Such a claim also promotes the jobs that have come due.
create or replace function claim(worker_id uuid, names text[], most integer, levels integer[], marks bigint[])
returns text language plpgsql {{entry}} as $$
declare
  types constant integer[] := usable_indexes(names);
  level integer := 2147483647;
  sharing integer[]; -- positions in `types`
  n integer;
  share integer;
  taken bigint[];
  jobs bigint[] := '{}';
  groups text[] := '{}';
  lease_id bigint;
  next_due double precision;
begin
  if (select true from worker where id = worker_id) is null then
    return '{}';
  end if;
  if marks is null then
    next_due := promote(types);
    levels := array_fill(null::integer, array[cardinality(types)]);
    marks := levels;
  end if;
  while cardinality(jobs) < most loop
    select head.priority, array_agg(t order by random()) into level, sharing
    from generate_subscripts(types, 1) t, lateral (
      select priority from ready where type = types[t] and priority < level order by priority desc limit 1) head
    group by head.priority order by head.priority desc limit 1;
    exit when not found;
    while sharing <> '{}' and cardinality(jobs) < most loop
      n := sharing[1];
      share := ceil((most - cardinality(jobs))::real / cardinality(sharing));
      taken := take_ready(types[n], level, case when levels[n] = level then marks[n] else 0 end, share);
      sharing := sharing[2:] || case when cardinality(taken) = share then array[n] end;
      if taken = '{}' and levels[n] is distinct from level then
        -- Another claim has locked what there is, and may leave some of it.
        next_due := least(next_due, 0.005);
      end if;
      continue when taken = '{}';
      levels[n] := level;
      marks[n] := taken[cardinality(taken)];
      jobs := jobs || taken;
      groups := array_append(groups, concat('[', n - 1, ',[', describe(taken), ']]'));
    end loop;
  end loop;
  if jobs = '{}' then
    return json_build_object('next_due', next_due);
  end if;
  insert into lease
  select uuid_hash_extended(gen_random_uuid(), 0), worker_id, clock(), range_agg(only_job(job)) from unnest(jobs) job
  returning id into lease_id;
  return concat(
    '{"lease":', lease_id, ',"levels":', to_json(levels), ',"marks":', to_json(marks),
    ',"next_due":', coalesce(to_json(next_due), 'null'), ',"groups":[', array_to_string(groups, ','), ']}');
end $$;

create or replace function load_args(job_id bigint) returns text language sql stable {{entry}} as $$
  select args from job where id = job_id
$$;

create or replace function load_children(job_id bigint, after bigint) returns text language plpgsql stable {{entry}} as $$
begin
  return (select page from children_page(job_id, after, 10000, 64 << 20));
end $$;
