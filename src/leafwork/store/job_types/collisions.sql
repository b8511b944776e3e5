-- Stored job types whose index or name a reserved type has taken. This is the one definition: it makes the
-- view `collision`, and it runs alone for the check that must work before a migration.
-- An index is `contested` if both types have it, so that a job with that index could be of either.
select stored.name, stored.index, taker.name as now_means, taker.index = stored.index as contested
from {{schema}}.job_type stored,
lateral (
  select * from {{reserved}}
  where reserved.index = stored.index or reserved.name = stored.name
  order by reserved.index = stored.index desc limit 1
) taker
