-- Slurm lower-cases a cluster's name, so names that differ only in case are one cluster. Where a database
-- has both, the younger joins the older.

create function pg_temp.join_clusters(older int, younger int) returns void language plpgsql as $$
begin
    create temporary table twin_names as
    select g.id as gone_id, k.id as kept_id
    from names g join names k using (name) where g.cluster_id = younger and k.cluster_id = older;
    create unique index on twin_names (gone_id);
    analyze twin_names;

    update names k
    set scheduled = k.scheduled or g.scheduled, cabinet = coalesce(k.cabinet, g.cabinet),
        chassis = coalesce(k.chassis, g.chassis), blade = coalesce(k.blade, g.blade)
    from twin_names join names g on g.id = gone_id where k.id = kept_id;

    update runs set name_ids = array(
        select coalesce((select kept_id from twin_names where gone_id = listed.id), listed.id)
        from unnest(name_ids) with ordinality as listed (id, place) order by place)
    where cluster_id = younger and name_ids is not null;
    update failures set cluster_id = older, origin_ids = array(
        select coalesce((select kept_id from twin_names where gone_id = listed.id), listed.id)
        from unnest(origin_ids) with ordinality as listed (id, place) order by place)
    where cluster_id = younger;

    delete from node_events g using twin_names, node_events k
    where g.name_id = gone_id and k.name_id = kept_id and (g.kind, g.at, g.note) = (k.kind, k.at, k.note);
    update node_events
    set cluster_id = older, name_id = coalesce((select kept_id from twin_names where gone_id = name_id), name_id)
    where cluster_id = younger;

    with old as (delete from aliases where cluster_id = younger returning *)
    insert into aliases (cluster_id, name_id, other_id, run_id, recorded_by, recorded_at, undone)
    select older, least(one, other), greatest(one, other), run_id, recorded_by, recorded_at, undone
    from old,
         coalesce((select kept_id from twin_names where gone_id = name_id), name_id) as one,
         coalesce((select kept_id from twin_names where gone_id = other_id), other_id) as other
    on conflict (name_id, other_id) do update set undone = aliases.undone or excluded.undone;

    delete from names using twin_names where id = gone_id;
    update names set cluster_id = older where cluster_id = younger;

    -- A run that went to both, say by an import and by the collector, stays as the one that has a log.
    create temporary table twin_runs as
    select distinct on (k_id) case when g_wins then g_id else k_id end as kept_id,
                              case when g_wins then k_id else g_id end as gone_id
    from (select distinct on (g.id) g.id as g_id, k.id as k_id, g.has_log and not k.has_log as g_wins
          from runs g join runs k using (job_id)
          where g.cluster_id = younger and k.cluster_id = older
            and coalesce(g.started_at = k.started_at, g.ended_at = k.ended_at)
          order by g.id, k.id) as pairs
    order by k_id, g_id;

    update runs k
    set (job_alias, user_name, name, partition, nodes, name_ids, node_count, task_count, started_at, ended_at,
         state, exit_code, steps, failed_node)
      = (coalesce(k.job_alias, g.job_alias), coalesce(k.user_name, g.user_name), coalesce(k.name, g.name),
         coalesce(k.partition, g.partition), coalesce(k.nodes, g.nodes), coalesce(k.name_ids, g.name_ids),
         coalesce(k.node_count, g.node_count), coalesce(k.task_count, g.task_count),
         coalesce(k.started_at, g.started_at), coalesce(k.ended_at, g.ended_at), coalesce(k.state, g.state),
         coalesce(k.exit_code, g.exit_code), coalesce(k.steps, g.steps), coalesce(k.failed_node, g.failed_node))
    from twin_runs join runs g on g.id = gone_id where k.id = kept_id;
    update logs g
    set run_id = kept_id,
        name = case when exists (select from logs where run_id = kept_id and name = g.name)
                    then g.name || '.' || g.id else g.name end
    from twin_runs
    where g.run_id = gone_id and not exists (select from logs where run_id = kept_id and hash = g.hash);
    update corrections set run_id = kept_id from twin_runs
    where run_id = gone_id and not exists (select from corrections where run_id = kept_id);
    update failures set run_id = kept_id from twin_runs
    where run_id = gone_id and not exists (select from failures where run_id = kept_id);
    update diagnoses set run_id = kept_id from twin_runs
    where run_id = gone_id and not exists (select from diagnoses where run_id = kept_id);
    update aliases set run_id = kept_id from twin_runs where run_id = gone_id;
    update folded_runs set into_id = kept_id from twin_runs where into_id = gone_id;
    insert into folded_runs (id, into_id) select gone_id, kept_id from twin_runs;
    delete from runs using twin_runs where id = gone_id;
    update runs set cluster_id = older where cluster_id = younger;

    update alerts set cluster_id = older where cluster_id = younger;
    update deliveries set cluster_id = older where cluster_id = younger;
    update destinations set cluster = (select name from clusters where id = older)
    where cluster = (select name from clusters where id = younger);
    update clusters k
    set time_zone = case when k.time_zone_is_default then g.time_zone else k.time_zone end,
        size = coalesce(k.size, g.size),
        time_zone_is_default = k.time_zone_is_default and g.time_zone_is_default,
        demo = k.demo and g.demo, directory_version = k.directory_version + 1
    from clusters g where k.id = older and g.id = younger;
    delete from clusters where id = younger;
    drop table twin_names, twin_runs;
end $$;

select pg_temp.join_clusters(oldest, id)
from (select id, min(id) over (partition by lower(name collate "C")) as oldest from clusters order by id) as named
where id <> oldest;
drop function pg_temp.join_clusters;

create unique index clusters_in_any_case on clusters (lower(name collate "C"));
