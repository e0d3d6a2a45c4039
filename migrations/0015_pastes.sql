-- What only a paste has said of a run, and any record replaces: the bits of `runs::Typed`.
alter table runs add column typed smallint not null default 0;

-- Staff saved it from Diagnose. `typed` holds the bits of its run that it set, which undoing it clears.
alter table logs add column pasted boolean not null default false,
                 add column typed smallint not null default 0;

update logs set pasted = true where name = 'pasted.txt' or name like 'pasted.txt.~%~';
create index logs_pasted on logs (id) where pasted;

-- No scheduler has a stand-in id, so the run and its date come from a paste.
update runs set typed = 3 where job_id ~ '^pasted-[0-9a-f]{6}$';
