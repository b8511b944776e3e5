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
    from (select id, type, name from children(parent_id, after + 1) limit most) child,
    lateral (select state, result, error from outcome where job = child.id offset 0) outcome
    window so_far as (order by id rows unbounded preceding)
  ) child
$$;

-- Claimed jobs as JSON arrays, in the order of ClaimedJob's fields (claims.py). Large arguments and long
-- lists of children are left to be loaded when the job starts, so that a batch stays small.
create or replace function describe(jobs bigint[]) returns text language plpgsql stable as $$
begin
  return (
    select string_agg(case when is_instance or wait is not null then (select described from describe_for_model(job)) else concat(
      '[', id, ',', root, ',', attempts + 1, ',', (date_part('epoch', coalesce(first_due, run_at)) * 1e6)::bigint, ',',
      case when octet_length(args) <= 32768 then args else 'null' end,
      case when has_children or timeout is not null or strikes > 0 or trace is not null then concat(
        ',', strikes, ',', coalesce(to_json(timeout), 'null'), ',', coalesce(to_json(on_failure), 'null'), ',',
        case when has_children then (select page from children_page(id, 0, 100, 32768)) else 'null' end,
        ',', coalesce(to_json(trace), 'null')) end,
      ']') end, ',')
    from (select * from job where id = any(jobs) order by id) job);
end $$;

create or replace function new_lease(worker_id uuid, jobs bigint[], limited integer, id bigint default null)
returns bigint language plpgsql as $$
begin
  id := coalesce(id, uuid_hash_extended(gen_random_uuid(), 0));
  -- Most leases over HTTP are gone before the reaper first looks, so their deadlines are never worked out.
  insert into lease values (id, worker_id, clock(), limited, id_set(jobs), (
    select clock() + least(term, interval '0.5 seconds') from worker where worker.id = worker_id and term is not null));
  return id;
end $$;

-- Leases jobs of the named types for up to `most` slots: the most urgent first, shared out among the types
-- that have some at that priority. `sizes` says how many jobs of each type share a slot.
--
-- A busy queue's index starts with many dead entries. So the answer marks, for each type, the priority and
-- job where it stopped, and a claim that is given those marks goes on from there. That hides older jobs
-- which have become ready since, so a worker leaves them out now and then, and before it concludes that
-- there is no work. Such a claim also promotes the jobs that have come due. `turns`, the tenant of each
-- type that was served last, is always passed on. The worker starts a job that a rate has counted within
-- `margin` seconds of asking, or gives it back.
create or replace function claim(
  worker_id uuid, names text[], sizes integer[], most integer, levels integer[], marks bigint[], turns text[],
  margin double precision default 0.04
) returns text language plpgsql {{entry}} as $$
declare
  types integer[] := claimable_indexes(names);
  plain_lease constant bigint := uuid_hash_extended(gen_random_uuid(), 0);
  plain bigint[] := '{}';
  groups text[] := '{}';
  level integer := 2147483647;
  sharing integer[]; -- positions in `types`
  n integer;
  slots integer;
  share integer;
  limits record;
  taken record;
  next_due double precision;
begin
  if (select true from worker where id = worker_id) is null then
    return '{}';
  end if;
  if marks is null then
    next_due := promote(types);
    levels := array_fill(null::integer, array[cardinality(types)]);
    marks := levels;
    turns := coalesce(turns, levels::text[]);
  end if;
  next_due := least(next_due, answer_knocks(types));
  while most > 0 loop
    select head.priority, array_agg(t order by random()) into level, sharing
    from generate_subscripts(types, 1) t, lateral (
      select priority from ready where type = types[t] and priority < level order by priority desc limit 1) head
    group by head.priority order by head.priority desc limit 1;
    exit when not found;
    -- Each share costs a few statements, so among many types a claim picks some, and the next picks others.
    slots := ceil(most::real / least(cardinality(sharing), 16));
    while sharing <> '{}' and most > 0 loop
      n := sharing[1];
      limits := allowance(types[n]);
      share := least(least(slots, most) * sizes[n], greatest(1000, sizes[n]), limits.room);
      taken := take_ready(types[n], level, case when levels[n] = level then marks[n] else 0 end, turns[n], share);
      sharing := sharing[2:] || case when share > 0 and cardinality(taken.jobs) = share then array[n] end;
      if limits.contended or (share > 0 and taken.jobs = '{}' and levels[n] is distinct from level) then
        -- Another claim has locked what there is, and may leave some of it.
        next_due := least(next_due, 0.005);
      elsif share = 0 then
        types[n] := null;
      end if;
      continue when taken.jobs = '{}';
      levels[n] := level;
      marks[n] := taken.mark;
      turns[n] := taken.turn;
      most := most - ceil(cardinality(taken.jobs)::real / sizes[n]);
      if limits.room is null and not limits.rated then
        plain := plain || taken.jobs;
        groups := groups || concat('[', n - 1, ',', plain_lease, ',false,[', describe(taken.jobs), ']]');
      else
        next_due := least(next_due, charge_rates(types[n], taken.jobs, margin));
        groups := groups || concat(
          '[', n - 1, ',', new_lease(worker_id, taken.jobs, types[n]), ',', to_json(limits.rated), ',[', describe(taken.jobs), ']]');
      end if;
    end loop;
  end loop;
  if plain <> '{}' then
    perform new_lease(worker_id, plain, null, plain_lease);
  end if;
  return concat(
    '{"groups":[', array_to_string(groups, ','), '],"filled":', to_json(most <= 0), ',"next_due":',
    coalesce(to_json(next_due), 'null'), ',"marks":', json_build_array(levels, marks, turns), '}');
end $$;

create or replace function load_children(job_id bigint, after bigint) returns text language plpgsql stable {{entry}} as $$
begin
  return (select page from children_page(job_id, after, 10000, 64 << 20));
end $$;
