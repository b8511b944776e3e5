-- ==== Unique keys ====

alter table unique_key
  add follow_up bigint, -- the job that takes the key over when `job` has ended
  add not_before timestamptz; -- when the `unique_for` of the job before `job` ends
