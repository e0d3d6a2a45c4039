-- Stands in for the foreign keys that `runs` and `names` lack, and shares no row between uploads.
-- A deletion takes this lock alone, so it sees all that came before it. What comes later fails and
-- does not wait, since it may hold rows that the deletion needs.
create function hold_clusters() returns trigger language plpgsql as $$
declare
    held int;
begin
    for held in select distinct cluster_id from added loop
        if pg_try_advisory_xact_lock_shared(hashtext('cluster'), held) then
            -- A statement of its own, so that it sees a deletion that ended just before the lock.
            continue when exists (select from clusters where id = held);
        end if;
        raise object_in_use using message = 'the cluster is being deleted';
    end loop;
    return null;
end $$;

create trigger hold_clusters after insert on runs referencing new table as added
for each statement execute function hold_clusters();
create trigger hold_clusters after insert on names referencing new table as added
for each statement execute function hold_clusters();

delete from runs where not exists (select from clusters where id = cluster_id);
delete from names where not exists (select from clusters where id = cluster_id);

-- A message goes with its cluster, also where its destination is for every cluster.
alter table deliveries add column cluster_id int references clusters on delete cascade;
update deliveries set cluster_id = clusters.id from clusters
where clusters.name = message ->> 'cluster' and clusters.created_at <= deliveries.created_at;
delete from deliveries where cluster_id is null;
