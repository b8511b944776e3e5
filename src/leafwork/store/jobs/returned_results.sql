-- The result of a job that returned a tree, which is that tree's result.
--
-- A job that returns its successor makes a chain, all of whose jobs succeed in the statement that ends the last one.
-- Each result but the first job's is released at once. So the jobs in between store none, and a large result stays
-- with the last job until it is moved to the first.

-- Removes and returns the result of the tree that a job returned, from wherever in the chain it is.
-- Locks: the caller holds the job's tree.
create or replace function take_returned_result(job_id bigint, out taken text) language plpgsql as $$
begin
  while taken is null loop
    job_id := (select returned from job where id = job_id);
    exit when job_id is null;
    taken := (select result from outcome where job = job_id);
  end loop;
  update outcome set result = null where job = job_id;
end $$;

-- The result to store for a job that succeeds because the tree that it returned has, with `tree_result`. Null if the
-- job's parent returned it and waits for nothing else, and so succeeds next.
-- Locks: the caller holds the job's tree.
create or replace function returned_result(job_id bigint, tree_result text) returns text language plpgsql as $$
begin
  if octet_length(tree_result) <= 64 then
    return tree_result;
  elsif (
    select (select returned = job_id from job above where above.id = job.parent)
      and (select pending = 1 and failed = 0 from waiting where waiting.job = job.parent)
    from job where id = job_id)
  then
    return null;
  end if;
  return take_returned_result(job_id);
end $$;

-- Stores the results that `returned_result` has left out for these jobs, whose parents may be cancelled after all.
-- Locks: the caller holds their trees.
create or replace function store_returned_results(jobs bigint[]) returns void language plpgsql as $$
begin
  update outcome set result = take_returned_result(job)
  where job = any(array(select id from job where id = any(jobs) and returned is not null)) and result is null;
end $$;
