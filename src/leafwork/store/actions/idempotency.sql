-- HTTP requests that carry an Idempotency-Key, and their responses. The server calls `begin_request`, carries the
-- request out if it is the first with its key, and stores the response with `finish_request`. Each is kept for a day.

-- Returns null if the caller is the first with this key and must carry the request out. Otherwise it returns the first
-- request's fingerprint, and its response if there is one yet. It also deletes a few expired requests.
-- Locks: takes the key's row if it is new, waiting for a transaction that is writing it. Skips locked old rows.
create or replace function begin_request(request_key text, digest text) returns json language plpgsql {{entry}} as $$
begin
  delete from idempotent_request where ctid = any(array(
    select ctid from idempotent_request where received_at < clock() - interval '1 day'
    order by received_at limit 100 for update skip locked));
  insert into idempotent_request values (request_key, digest, clock()) on conflict do nothing;
  if found then
    return null;
  end if;
  return (select json_build_object('fingerprint', fingerprint, 'response', response) from idempotent_request where key = request_key);
end $$;

-- Stores the response for later requests with the same key.
-- Locks: takes the key's row.
create or replace function finish_request(request_key text, sent json) returns json language sql {{entry}} as $$
  update idempotent_request set response = sent where key = request_key returning null::json
$$;
