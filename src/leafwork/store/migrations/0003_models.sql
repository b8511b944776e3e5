-- ==== Work that has been interrupted (see waits/interruptions.sql) ====

alter table wait add interrupters bigint[]; -- pairs of an owner and an id: the waits whose events would end this one
create index wait_interruptible on wait (owner) where interrupters is not null;
alter type opening add attribute interrupters bigint[];
