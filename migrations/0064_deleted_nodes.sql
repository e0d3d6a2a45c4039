-- Servers keep the ids of names, so a deleted node's rows stay. It is back as soon as anything names it.
alter table names add column deleted boolean not null default false;

drop index names_by_cluster;
create index names_by_cluster on names (cluster_id, scheduled) include (deleted);
