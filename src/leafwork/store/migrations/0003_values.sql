-- The schedule that started a cancelled job's tree, whose next run waits for that job's handler to stop.
alter table revoked add schedule text;
update revoked set schedule = (select top.schedule from job join job top on top.id = job.root where job.id = revoked.job);

-- The jobs that a retry is to bring back even though somebody has cancelled them.
alter type job_filter add attribute cancelled bigint[];
