-- Concurrency and rate limits. A type's are applied as its jobs are claimed. A key's are applied before:
-- only as many of its jobs are ready as may start. Both happen under the type's lock, which is never
-- waited for.

create or replace function try_gate(type integer) returns boolean language plpgsql as $$
begin
  if not try_lock('type ' || type) then
    return false;
  end if;
  -- The lock lasts until the answer has been sent, so a client that has stopped reading must be dropped.
  perform set_config('tcp_user_timeout', '10s', true);
  return true;
end $$;

create or replace function rate_spent(limited_type integer, limit_key text, at timestamptz)
returns table (spent bigint) language sql stable as $$
  select coalesce(sum(jobs), 0) from rate_use where (type, key) = (limited_type, limit_key) and expires_at > at
$$;

-- How many more jobs of a type may start now (null: any number), and whether a rate counts their starts.
create or replace function allowance(wanted integer, out room integer, out rated boolean, out contended boolean)
language plpgsql as $$
declare
  limits task;
begin
  select * into limits from task where type = wanted;
  rated := coalesce(limits.rate, limits.key_rate) is not null;
  contended := (rated or limits.concurrency is not null) and not try_gate(wanted);
  if contended then
    room := 0;
  elsif coalesce(limits.rate, limits.concurrency) is not null then
    room := greatest(0, least(
      limits.rate - (select spent from rate_spent(wanted, '', clock())),
      limits.concurrency - (
        select coalesce(sum(upper(run) - lower(run)), 0) from lease, unnest(jobs) run where limited_type = wanted)));
  end if;
end $$;

-- When a start stops counting. It is rounded up to a hundredth of the period, which bounds the rows of one
-- rate, and has a margin for the time between the claim and the start, to which workers keep.
create or replace function rate_expiry(period double precision) returns timestamptz language sql as $$
  select date_bin(
    seconds(period / 100), clock() + (clock_timestamp() - statement_timestamp()) + seconds(period * 1.01 + 0.05), 'epoch')
$$;

-- Counts claimed jobs against their rates. Returns the seconds until they stop counting.
create or replace function charge_rates(wanted integer, taken bigint[]) returns double precision language plpgsql as $$
declare
  limits task;
  uses rate_use[] := '{}';
begin
  select * into limits from task where type = wanted;
  if limits.key_rate is not null then
    with started as (update key_pass set started = true where ctid = any(key_pass_rows(taken)) returning key)
    select array(
      select (wanted, key, (select rate_expiry(limits.key_period)), count(*))::rate_use from started group by key)
    into uses;
  end if;
  if limits.rate is not null then
    uses := array_append(uses, (wanted, '', rate_expiry(limits.period), cardinality(taken))::rate_use);
  end if;
  if uses = '{}' then
    return null;
  end if;
  with counted as (
    insert into rate_use select * from unnest(uses)
    on conflict (type, key, expires_at) do update set jobs = rate_use.jobs + excluded.jobs
    returning *, xmax = 0 as is_new)
  insert into knock (type, due, key) select type, expires_at, key from counted where is_new;
  return least(limits.period, limits.key_period);
end $$;

create or replace function join_key_lines(jobs bigint[]) returns void language plpgsql as $$
begin
  with joined as (
    insert into key_line select type, limit_key, -priority, id from job where id = any(jobs) returning *)
  insert into knock (type, key) select type, key from joined group by type, key order by min(job);
end $$;

create or replace function leave_key_lines(jobs bigint[]) returns bigint[] language plpgsql as $$
declare
  leavers bigint[];
begin
  with gone as (
    delete from key_line where ctid = any(array(
      select (select ctid from key_line where (type, key, rank, job) = (job.type, limit_key, -priority, id))
      from job where id = any(jobs) and limit_key is not null))
    returning job)
  select array(select job from gone) into leavers;
  return leavers;
end $$;

create or replace function key_pass_rows(jobs bigint[]) returns tid[] language plpgsql stable as $$
begin
  return array(
    select (select ctid from key_pass where (type, key, job) = (job.type, limit_key, id))
    from job where id = any(jobs) and limit_key is not null);
end $$;

create or replace function free_passes(jobs bigint[]) returns void language plpgsql as $$
begin
  with freed as (delete from key_pass where ctid = any(key_pass_rows(jobs)) returning type, key)
  insert into knock (type, key) select distinct type, key from freed;
  if found then
    perform ring();
  end if;
end $$;

-- Makes as many jobs of these keys ready as their limits allow.
create or replace function advance_keys(wanted integer, keys text[]) returns void language plpgsql as $$
declare
  limits task;
  share constant integer := greatest(4, 4000 / cardinality(keys));
  admitted bigint[];
begin
  select * into limits from task where type = wanted;
  if (select true from rate_use where type = wanted order by key desc limit 1) then
    delete from rate_use where ctid = any(array(
      select lapsed.ctid from unnest(keys) k, lateral (
        select ctid from rate_use where (type, key) = (wanted, k) and expires_at <= clock() offset 0) lapsed));
  end if;
  with line as materialized (
    select k, room, array(
      select ctid from key_line where (type, key) = (wanted, k) order by rank, job limit least(room, share)
      for update skip locked) as places
    from unnest(keys) k, lateral (
      select greatest(0, least(
        share + 1, limits.key_concurrency - count(*),
        case when limits.key_rate is not null then
          limits.key_rate - count(*) filter (where not started) - (select spent from rate_spent(wanted, k, clock())) end)) as room
      from key_pass where (type, key) = (wanted, k)) passes
  ), moved as (
    delete from key_line where ctid = any(array(select unnest(places) from line)) returning key, job
  ), passed as (
    insert into key_pass (type, key, job) select wanted, key, job from moved
  ), unfinished as (
    -- The share ran out, or somebody has locked jobs and may yet put them back.
    insert into knock (type, due, key)
    select wanted, case when cardinality(places) = share then 'epoch' else clock() + seconds(0.05) end, k from line
    where cardinality(places) < room
      and (select true from key_line where (type, key) = (wanted, k) order by rank, job offset cardinality(places) limit 1)
  )
  select array_agg(job) into admitted from moved;
  perform offer(admitted, 'key');
end $$;

-- Looks at the groups, and at these types' keys, that were knocked for. Whatever changes a line after the
-- look leaves a knock of its own. Returns the seconds until the next knock is due.
create or replace function answer_knocks(types integer[]) returns double precision language plpgsql as $$
declare
  gate integer;
  keys text[];
  next_at timestamptz;
  soonest double precision;
begin
  if (select true from knock order by type desc, due desc limit 1) is null then
    return null;
  end if;
  foreach gate in array -1 || types loop
    next_at := (select min(due) from knock where type = gate);
    if next_at <= clock() then
      if try_gate(gate) then
        with answered as (
          delete from knock where ctid = any(array(
            select ctid from knock where type = gate and due <= clock() order by due, id limit 2000))
          returning key)
        select array_agg(distinct key) into keys from answered;
        if gate = -1 then
          perform advance_groups(keys);
        elsif keys is not null then
          perform advance_keys(gate, keys);
        end if;
        next_at := (select min(due) from knock where type = gate);
      else
        next_at := clock() + seconds(0.005);
      end if;
    end if;
    soonest := least(soonest, date_part('epoch', next_at - clock()));
  end loop;
  return soonest;
end $$;
