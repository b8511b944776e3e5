-- Handing jobs to workers.

create or replace function new_lease(worker_id uuid, jobs bigint[], limited integer, id bigint default null)
returns bigint language plpgsql as $$
begin
  id := coalesce(id, uuid_hash_extended(gen_random_uuid(), 0));
  -- Most leases over HTTP are gone before the reaper first looks, so their deadlines are never worked out.
  insert into lease values (id, worker_id, clock(), limited, id_set(jobs), (
    select clock() + least(term, interval '0.5 seconds') from worker where worker.id = worker_id and term is not null));
  return id;
end $$;

-- Goes down to the next priority at which some of these types have ready jobs. `heads` has each type's
-- highest that is not yet passed, and `sharing` the positions of those types, in random order. If the level
-- belongs to one type and levels have proved `thin`, `floor` is the highest at which another type has jobs.
create or replace function next_priority(
  types integer[], inout heads integer[], inout level integer, thin boolean, out sharing integer[], out floor integer
) language plpgsql as $$
begin
  select array_agg(head), max(head) into heads, level from (
    select case when head < level then head when head = level then (
      select priority from ready where type = wanted and priority < level order by priority desc limit 1) end
    from (select unnest(types), unnest(heads)) previous (wanted, head) offset 0) lower (head);
  if level is not null then
    sharing := array_positions(heads, level);
    if cardinality(sharing) > 1 then
      sharing := array(select unnest(sharing) order by random());
    elsif thin then
      floor := coalesce((select max(head) from unnest(heads) head where head < level), -2147483648);
    end if;
  end if;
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
  shares text[] := '{}';
  step record; -- of next_priority
  level integer := 2147483647;
  heads integer[] := array_fill(level, array[cardinality(types)]);
  passed integer := 0; -- levels
  sharing integer[]; -- positions in `types`
  n integer;
  slots integer;
  share integer;
  limits record;
  taken record;
  token bigint;
  next_due double precision;
  answer text;
begin
  if (select true from worker where id = worker_id) is null then
    return '{}';
  end if;
  if marks is null then
    next_due := promote_due_jobs(types);
    levels := array_fill(null::integer, array[cardinality(types)]);
    marks := levels;
    turns := coalesce(turns, levels::text[]);
  end if;
  next_due := least(next_due, process_admission_requests(types));
  while most > 0 loop
    step := next_priority(types, heads, level, passed > 1);
    exit when step.level is null;
    heads := step.heads;
    level := step.level;
    sharing := step.sharing;
    passed := passed + 1;
    -- Each share costs a few statements, so among many types a claim picks some, and the next picks others.
    slots := ceil(most::real / least(cardinality(sharing), 16));
    while sharing <> '{}' and most > 0 loop
      n := sharing[1];
      limits := type_capacity(types[n]);
      share := least(least(slots, most) * sizes[n], greatest(1000, sizes[n]), limits.room);
      taken := take_ready(types[n], level, step.floor, case when levels[n] = level then marks[n] else 0 end, turns[n], share);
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
      if (select true from waiting where deadline <= clock() order by deadline desc limit 1) then
        taken.jobs := hold_back(taken.jobs, past_their_deadline(taken.jobs)); -- until enforce_deadlines cancels them
      end if;
      if (select true from unstarted order by job desc limit 1) then
        taken.jobs := start_unless_joined(taken.jobs);
      end if;
      continue when taken.jobs = '{}';
      most := most - ceil(cardinality(taken.jobs)::real / sizes[n]);
      if limits.room is null and not limits.rated then
        plain := plain || taken.jobs;
        token := plain_lease;
      else
        next_due := least(next_due, charge_rates(types[n], taken.jobs, margin));
        token := new_lease(worker_id, taken.jobs, types[n]);
      end if;
      shares := array_append(shares, concat(
        '[', n - 1, ',', token, ',', to_json(limits.rated), ',[', claimed_jobs_json(taken.jobs, names, types), ']]'));
    end loop;
  end loop;
  if plain <> '{}' then
    token := new_lease(worker_id, plain, null, plain_lease);
  end if;
  answer := array_to_string(shares, ',');
  -- Locks last until the answer has been sent, so a client that stops reading a long one must be dropped.
  if octet_length(answer) > 4096 then
    perform set_config('tcp_user_timeout', '10s', true);
  end if;
  return concat(
    '{"shares":[', answer, '],"filled":', to_json(most <= 0), ',"next_due":',
    coalesce(to_json(next_due), 'null'), ',"marks":', json_build_array(levels, marks, turns), '}');
end $$;
