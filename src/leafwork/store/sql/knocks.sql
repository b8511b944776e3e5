-- Knocks: how claims learn that a group's or a limit key's line may be able to move.

create or replace function knock_for(gate integer, keys text[], due timestamptz default 'epoch')
returns void language plpgsql as $$
begin
  for place in 1 .. coalesce(cardinality(keys), 0) by 500 loop
    insert into knock (type, due, size, keys)
    values (gate, due, least(500, cardinality(keys) - place + 1), array(select keys[n] from generate_series(
      place, least(place + 499, cardinality(keys))) n));
  end loop;
end $$;

-- The lock under which a type's lines, or the groups' (-1), are moved. It is never waited for.
create or replace function try_gate(type integer) returns boolean language sql as $$
  select try_lock('type ' || type)
$$;

-- Looks at the groups, and at these types' keys, that were knocked for. Whatever changes a line after the
-- look leaves a knock of its own. Returns the seconds until the next knock is due.
create or replace function answer_knocks(types integer[]) returns double precision language plpgsql as $$
declare
  gate integer;
  keys text[];
  timed text[];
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
            select ctid from (
              select ctid, sum(size) over (order by due, id rows unbounded preceding) as so_far
              from knock where type = gate and due <= clock() order by due, id limit 200) oldest
            where so_far <= 2000))
          returning due, knock.keys)
        select array(select distinct unnest(answered.keys) from answered),
          array(select distinct unnest(answered.keys) from answered where due > 'epoch') into keys, timed;
        if gate = -1 then
          perform advance_groups(keys);
        else
          perform forget_old_starts(gate, timed);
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
