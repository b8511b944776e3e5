-- Notifications, which only save their listeners the wait for the next poll.
--
-- PostgreSQL refuses to prepare a transaction that has notified, and a caller's may end in PREPARE TRANSACTION. So on a
-- server that allows two-phase commits, a deferred trigger sends each notification once the transaction's end is known.

-- Sends a notification on one of this schema's channels when the transaction commits, unless it does so in two phases.
-- Locks: none until the commit, during which NOTIFY holds a server-wide lock.
create or replace function notify_topic(topic text, payload text) returns void language plpgsql as $$
declare
  place tid;
begin
  if current_setting('max_prepared_transactions') = '0' then
    perform pg_notify({{schema_name}} || '.' || topic, payload);
  else
    set constraints at_commit deferred; -- the caller may have made all constraints immediate
    insert into deferred_notification values ({{schema_name}} || '.' || topic, payload) returning ctid into place;
    delete from deferred_notification where ctid = place;
  end if;
end $$;

-- The trigger of `deferred_notification`. It runs during the statement that ends the transaction.
-- Locks: as notify_topic.
create or replace function send_deferred_notification() returns trigger language plpgsql as $$
begin
  if (current_query() ~* 'prepare\s+transaction') is not true then
    perform pg_notify(new.channel, new.payload);
  end if;
  return null;
end $$;

select call_at_commit('deferred_notification', 'send_deferred_notification');

-- Tells idle workers that there is work. NOTIFY holds a server-wide lock through its commit, so only the first 16 calls
-- in each tenth of a second use it. Of the rest, each power of two says "busy", and workers then poll. The counter is a
-- sequence, since no transaction can block one: its high bits have the tenth of a second, and its low 20 the calls.
-- Locks: as notify_topic, when it sends.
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
