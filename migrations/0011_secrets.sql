-- Work on old rows that SQL cannot do. A server does it before it listens, and deletes the row.
create table pending_upgrades (name text primary key);
insert into pending_upgrades select 'hide secrets' where exists (select from signatures);

-- An alert quoted users' and staff's words between brackets, and its link held a signature's id.
update deliveries
set message = message || jsonb_build_object(
    'reason', regexp_replace(message ->> 'reason', ' \(.*\)', ''),
    'url', regexp_replace(message ->> 'url', '/signatures/[^/?]*\?', '/signatures?'))
where message ->> 'type' = 'alert';

-- A relapse shared its subject with an offender, and so silenced it.
update alerts set subject = 'relapse of ' || subject
where id in (select (message ->> 'id')::bigint from deliveries where message ->> 'kind' = 'relapse');
