drop function if exists is_name(jsonb), is_between(jsonb, numeric, numeric), is_time(jsonb), expected_of(text, jsonb),
  document_kind(jsonb, text), document_args(json, text);

-- 0.1.0 took any time from SQL and from models. In some zone these have a year of five digits or an offset with
-- seconds, which no reader can show. Each becomes the nearest that all can.
do $$
declare
  earliest constant timestamptz := '1969-12-31T00:00:00Z';
  latest constant timestamptz := '9999-12-31T00:00:00Z';
  stored record;
begin
  for stored in
    select * from (values
      ('job', 'run_at'), ('job', 'first_due'), ('scheduled', 'run_at'), ('waiting', 'deadline'),
      ('user_task', 'due_at'), ('user_task', 'follow_up_at')) times (table_name, column_name)
  loop
    execute format(
      'update %1$I set %2$I = least(greatest(%2$I, $1), $2) where %2$I not between $1 and $2',
      stored.table_name, stored.column_name) using earliest, latest;
  end loop;
end $$;
