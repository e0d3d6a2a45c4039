-- Each switch, block or ring that has nodes attached directly. A fabric also holds servers that run no
-- jobs, so this names hosts as text, and brings no node into being.
create table switches (
    cluster_id int not null references clusters on delete cascade,
    name text collate "C" not null,
    hostlist text not null,
    -- `NodeName::stem` of each host.
    stems text[] not null,
    primary key (cluster_id, name)
);

create function note_decision() returns trigger language plpgsql as $$
begin
    insert into changes (cluster_id, is_decision) select distinct cluster_id, true from changed_rows;
    return null;
end $$;

create trigger on_insert after insert on switches referencing new table as changed_rows
    execute function note_decision();
create trigger on_delete after delete on switches referencing old table as changed_rows
    execute function note_decision();
