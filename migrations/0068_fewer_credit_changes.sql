-- Most failures are not the system's, and the arrival of one of those changes no line.
create function note_lost_runs() returns trigger language plpgsql as $$
begin
    insert into credit_changes
    select run_id from new_rows
    where blame = 'system' or (select b.blame from revised_blames b where b.run_id = new_rows.run_id) = 'system';
    return null;
end $$;

create trigger credit_on_insert after insert on failures referencing new table as new_rows
    for each statement execute function note_lost_runs();
create or replace trigger credit_on_change after update or delete on failures for each row
    execute function note_changed_credit();
