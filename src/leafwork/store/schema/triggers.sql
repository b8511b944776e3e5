-- Work that a caller's transaction leaves until its commit, so that it does not hold the locks for it while it is open.

-- Has a trigger function called at the commit for each row that was inserted into a table. A constraint trigger cannot
-- be replaced. Without `enable always`, `session_replication_role` could turn it off.
-- Locks: takes the table, if it has no such trigger yet.
create or replace function call_at_commit(listing regclass, action regproc) returns void language plpgsql as $$
begin
  if not exists (select from pg_trigger where (tgrelid, tgname) = (listing, 'at_commit')) then
    execute format(
      'create constraint trigger at_commit after insert on %s deferrable initially deferred for each row execute function %s()',
      listing, action);
    execute format('alter table %s enable always trigger at_commit', listing);
  end if;
end $$;
