-- Knocks: how claims learn that a group's or a limit key's line may be able to move.

create or replace function request_admission(gate integer, keys text[], due timestamptz default 'epoch')
returns void language plpgsql as $$
begin
  for place in 1 .. coalesce(cardinality(keys), 0) by 500 loop
    insert into admission_request (type, due, size, keys)
    values (gate, due, least(500, cardinality(keys) - place + 1), array(select keys[n] from generate_series(
      place, least(place + 499, cardinality(keys))) n));
  end loop;
end $$;

-- The lock under which a type's lines, or the groups' (-1), are moved. It is never waited for.
create or replace function try_admission_lock(type integer) returns boolean language sql as $$
  select try_lock('type ' || type)
$$;

-- Looks at the groups, and at these types' keys, that were requested for. Whatever changes a line after the
-- look leaves a admission_request of its own. Returns the seconds until the next admission_request is due.
create or replace function process_admission_requests(types integer[]) returns double precision language plpgsql as $$
declare
  gate integer;
  keys text[];
  timed text[];
  next_at timestamptz;
  soonest double precision;
begin
  if (select true from admission_request order by type desc, due desc limit 1) is null then
    return null;
  end if;
  foreach gate in array -1 || types loop
    next_at := (select min(due) from admission_request where type = gate);
    if next_at <= clock() then
      if try_admission_lock(gate) then
        with answered as (
          delete from admission_request where ctid = any(array(
            select ctid from (
              select ctid, sum(size) over (order by due, id rows unbounded preceding) as so_far
              from admission_request where type = gate and due <= clock() order by due, id limit 200) oldest
            where so_far <= 2000))
          returning due, admission_request.keys)
        select array(select distinct unnest(answered.keys) from answered),
          array(select distinct unnest(answered.keys) from answered where due > 'epoch') into keys, timed;
        if gate = -1 then
          perform advance_group_queues(keys);
        else
          perform forget_old_starts(gate, timed);
          perform advance_limit_queues(gate, keys);
        end if;
        next_at := (select min(due) from admission_request where type = gate);
      else
        next_at := clock() + seconds(0.005);
      end if;
    end if;
    soonest := least(soonest, date_part('epoch', next_at - clock()));
  end loop;
  return soonest;
end $$;
