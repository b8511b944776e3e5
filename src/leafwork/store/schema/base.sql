-- What every other file relies on.
--
-- Functions marked as entries are called from outside. The mark sets the search path and pins the plans
-- (see schema.py), and the functions that they call inherit both.
--
-- Statistics here are wrong most of the time, since a table is empty in one second and huge in the next.
-- So no statement leaves the planner a choice: a table is reached by `= any(array)` on its key, or by a
-- lateral subquery that `offset 0` or `limit` keeps from being turned into a join. And no query of a
-- `for ... in select` loop subscripts a large array: it gets a flat copy, in which a subscript may be a scan.
--
-- An aggregate sees its rows in the order of its input only while no other in that query has `distinct` or
-- `order by`: from PostgreSQL 16 on, the input is sorted for that one. Under `group by` it needs an `order by`
-- of its own, since the groups may be formed by a sort, which is not stable.
--
-- THE LOCK ORDER
--   1. Rows of new job types, by name, and then a schedule's row.
--   2. The roots of the trees to be changed, by id (lock_trees). Holding a root allows any change below it.
--   3. Leases, by id.
--   4. Unique keys, by type and key, and rows of `unstarted`.
--   5. The narrow tables, in the order in which a job passes them.
-- A claim takes none of these and skips whatever is locked, so it never waits, and may be waited for.
-- That is why one may follow a report in its transaction, and a report may never follow a claim.

-- A test can put its own connection's clock ahead. Where this is needed for each row, write `(select clock())`.
create or replace function clock() returns timestamptz language sql stable as $$
  select statement_timestamp() + coalesce(nullif(current_setting('leafwork.clock_ahead', true), '')::interval, '0')
$$;

create or replace function seconds(n double precision) returns interval language sql immutable as $$
  select n * interval '1 second'
$$;

-- Every statement of a client calls this, so that a deploy under a running process is noticed too.
create or replace function admits(client integer) returns boolean language plpgsql stable as $$
begin
  if client > {{revision}} then
    raise exception using errcode = 'LW001', message = format(
      'schema %s is at revision {{revision}}, and this release of Leafwork needs %s. Run `leafwork migrate`.',
      {{schema_name}}, client);
  elsif client < {{oldest_client}} then
    raise exception using errcode = 'LW001', message = format(
      'schema %s is at revision {{revision}}, too new for this release of Leafwork (revision %s). Upgrade Leafwork.',
      {{schema_name}}, client);
  end if;
  return true;
end $$;

create or replace function lock_trees(jobs bigint[]) returns void language plpgsql as $$
begin
  perform from job where id = any(array(select root from job where id = any(jobs)))
  order by id for no key update;
end $$;

create or replace function try_lock(name text) returns boolean language sql as $$
  select pg_try_advisory_xact_lock(hashtextextended({{schema_name}} || '.' || name, 0))
$$;

-- An older snapshot would not show where jobs have moved while this waited for their tree.
create or replace function require_fresh_snapshots() returns void language plpgsql as $$
begin
  if current_setting('transaction_isolation') not in ('read committed', 'read uncommitted') then
    raise exception using errcode = 'LW002', message = format(
      'changing a stored job needs a READ COMMITTED transaction, and this one is %s.',
      upper(current_setting('transaction_isolation')));
  end if;
end $$;

-- A job's children from an id on, in order. Asking for a range of pairs rules out the primary key.
create or replace function children(parent_id bigint, first bigint) returns setof job language sql stable as $$
  select * from job where (parent, id) >= (parent_id, first) and parent <= parent_id order by parent, id
$$;

create or replace function id_range(id bigint) returns int8range language sql immutable as $$
  select int8range(id, id + 1)
$$;

create or replace function id_set(ids bigint[]) returns int8multirange language plpgsql immutable as $$
begin
  return (select coalesce(range_agg(id_range(id)), '{}') from unnest(ids) id);
end $$;

create or replace function members(jobs int8multirange) returns table (job bigint) language sql immutable as $$
  select generate_series(lower(run), upper(run) - 1) from unnest(jobs) run
$$;

create or replace function notify_topic(topic text, payload text) returns void language sql as $$
  select pg_notify({{schema_name}} || '.' || topic, payload)
$$;

-- Tells idle workers that there is work. NOTIFY holds a server-wide lock through its commit, so only the
-- first calls in each tenth of a second use it. Ever fewer of the rest say "busy", and workers then poll.
create or replace function notify_workers() returns void language plpgsql as $$
declare
  period constant bigint := (date_part('epoch', clock_timestamp()) * 10)::bigint << 20;
  calls bigint := nextval('notify_throttle') - period;
begin
  if calls not between 0 and 1 << 20 then
    calls := setval('notify_throttle', period) - period;
  end if;
  if calls < 16 then
    perform notify_topic('ready', '');
  elsif calls & (calls - 1) = 0 then
    perform notify_topic('ready', 'busy');
  end if;
end $$;

create or replace function is_live(job_id bigint) returns table (live boolean) language sql stable as $$
  select (select true from outcome where job = id) is null from job where id = job_id
$$;

create or replace function live_jobs(jobs bigint[]) returns bigint[] language plpgsql stable as $$
begin
  return array(select id from job where id = any(jobs) and (select true from outcome where job = id) is null);
end $$;

-- The job that waits for the holder of a unique key to end, if there is one.
create or replace function follow_up_of(job_type integer, job_key text) returns table (id bigint) language sql stable as $$
  select follow_up from unique_key where (type, key) = (job_type, job_key)
$$;
