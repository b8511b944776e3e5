-- ==== Schedules ====

alter table schedule
  add pauses tstzmultirange not null default '{}', -- the periods, from next_at on, whose runs are left out
  add deleted boolean not null default false; -- the row only remembers a pause, in case the schedule comes back
update schedule set pauses = tstzmultirange(tstzrange(least(next_at, now()), null)) where paused;

alter table job add schedule text; -- on the root of a run, the name of its schedule

-- The runs that may be live. One that has ended is removed at its schedule's next run, and a retry adds it again.
create table schedule_run (schedule text not null, job bigint not null);
create index schedule_run_schedule on schedule_run (schedule);

update job set schedule = schedule.name from schedule where job.id = schedule.last_job;
insert into schedule_run select name, last_job from schedule where last_job is not null;
