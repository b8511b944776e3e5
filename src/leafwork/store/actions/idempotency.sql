-- HTTP requests that carry an Idempotency-Key, and their responses. Each is kept for a day.

-- Answers null if the caller is the first with this key and must carry the request out, or else with what is
-- known of the first.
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

create or replace function finish_request(request_key text, sent json) returns json language sql {{entry}} as $$
  update idempotent_request set response = sent where key = request_key returning null::json
$$;
