-- Sizes the nodes of the clusters that have changed, and notes the unapproved runs on those whose size has.
with behind as (
    insert into sized_clusters select cluster_id, revision from revisions except table sized_clusters
    on conflict (cluster_id) do update set revision = excluded.revision
    returning cluster_id
), sizes as materialized (
    select id,
           greatest(stated.cpus, (select max(cpus) from runs where name_ids[1] = names.id and node_count = 1
                                                               and cpus > 0 and not self_reported)) as cpus,
           greatest(stated.gpus, (select max(gpus) from runs where name_ids[1] = names.id and node_count = 1
                                                               and gpus > 0 and not self_reported)) as gpus
    from names left join stated_node_sizes as stated on name_id = id
    where cluster_id in (select cluster_id from behind)
), resized as (
    insert into node_sizes (name_id, cpus, gpus)
    select id, sizes.cpus, sizes.gpus from sizes left join node_sizes as known on name_id = id
    where (sizes.cpus, sizes.gpus) is distinct from (known.cpus, known.gpus)
    on conflict (name_id) do update set cpus = excluded.cpus, gpus = excluded.gpus
    returning name_id
)
insert into credit_changes
select distinct run_id
from credit_lines, unnest((select name_ids from runs where id = run_id)) as held
where exists (select from resized) and cluster_id in (select cluster_id from behind) and is_due
  and held in (select name_id from resized)
