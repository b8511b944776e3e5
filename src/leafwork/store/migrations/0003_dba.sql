-- ==== Logical replication (see replication/sequences.sql) ====

-- These have no key, and a published table that cannot identify its rows refuses deletes.
alter table attempt_timing replica identity full;
alter table metric_delta replica identity full;
alter table schedule_run replica identity full;

-- How far the sequences whose values users see had got lately. It outlasts the rows that had those values.
create table sequence_mark (
  only_row boolean primary key default true check (only_row),
  job_id bigint not null,
  job_type_index bigint not null
);

-- ==== Notifications (see schema/notifications.sql) ====

-- A row is deleted as soon as it is inserted. It only makes a trigger fire when its transaction ends.
create table deferred_notification (channel text not null, payload text not null);
alter table deferred_notification replica identity full;

-- ==== Ordered groups ====

-- To check that a key is unique, PostgreSQL reads each row that ever had it and that vacuum must still keep. The
-- groups' admission lock is what keeps a group to one head.
alter table group_head drop constraint group_head_pkey, add primary key (key, job);

-- ==== Enqueues in SQL that wait for this migration ====

-- Such a call goes on in the body of 0.1.0's function, which calls one of these. The next migration can drop them.
create function ring() returns void language plpgsql as $$ begin perform notify_workers(); end $$;
-- That body passes an untyped null, which chooses `text`, and a forest whose fields have their former names.
create function enqueue_forest(trees forest, parent_id text, may_intern boolean) returns json language plpgsql as $$
begin
  return enqueue_forest(trees::text::forest, parent_id::bigint, may_intern);
end $$;
