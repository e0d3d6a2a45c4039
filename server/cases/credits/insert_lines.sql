-- The lines of the runs $1: what each has lost, less what it was credited. Hours are rounded here, so that
-- a credit cancels exactly.
with wanted as (
    select run_id from unnest($1::bigint[]) as run_id where (select id from folded_runs where id = run_id) is null
), credited as (
    select wanted.run_id, cluster_id, job_id, user_name, account, at, cap_hours, node_cpus, node_gpus, c.node_hours,
           c.cpu_hours, c.gpu_hours
    from wanted, lateral (
        select *, (select cluster_id from credit_batches where id = batch_id) from credits
        where credits.run_id = any(wanted.run_id || array(select id from folded_runs where into_id = wanted.run_id))
        offset 0
    ) as c
), terms as (
    select run_id, max(cap_hours) as cap_hours, max(node_cpus) as node_cpus, max(node_gpus) as node_gpus
    from credited group by run_id
), lost as (
    select r.id as run_id, r.cluster_id, r.job_id, r.user_name, coalesce(r.account, '') as account, r.at,
           r.self_reported, terms.run_id is not null as was_credited, cap, held.*,
           least(elapsed, cap) as hours, coalesce(elapsed * r.node_count, 0) as held_hours,
           coalesce(terms.node_cpus, sizes.cpus, held.cpus / held.nodes) as node_cpus,
           coalesce(terms.node_gpus, sizes.gpus, held.gpus / held.nodes) as node_gpus
    from wanted left join terms using (run_id), lateral (
        -- The limit keeps the planner from reading every run.
        select *, case when never_started then 0
                       else greatest(date_part('epoch', ended_at - started_at) / 3600, 0) end as elapsed
        from runs where id = wanted.run_id and is_lost_to_system(wanted.run_id) limit 1
    ) as r, lateral (
        select case when terms.run_id is not null then terms.cap_hours
                    else (select hours from credit_caps where cluster_id = r.cluster_id) end as cap
    ) as capped, lateral (
        -- The collector gives a heterogeneous job's first component the nodes of all. It stands for those
        -- components that have no line of their own.
        select case when r.node_count > 0
                    then greatest(r.node_count - coalesce(sum(node_count) filter (where is_lost), 0), 1)::float8
               end as nodes,
               string_to_array(string_agg(array_to_string(name_ids, ','), ',') filter (where is_lost), ',')::int[]
                   as names_apart,
               nullif(r.cpus + coalesce(sum(cpus) filter (where not is_lost), 0), 0) as cpus,
               nullif(coalesce(r.gpus, 0) + coalesce(sum(gpus) filter (where not is_lost), 0), 0) as gpus
        from (select node_count, cpus, gpus, name_ids, is_lost_to_system(id) as is_lost from runs
              where coalesce(r.job_alias, r.job_id) like '%+0' and coalesce(job_alias, job_id) not like '%+0'
                and het_job(job_id, job_alias) = het_job(r.job_id, r.job_alias) and cluster_id = r.cluster_id
                and started_at < r.ended_at and ended_at > r.started_at
              offset 0) as others
        where name_ids <@ r.name_ids
    ) as held, lateral (
        -- The least that its nodes can be, on average.
        select nullif(avg(coalesce(size.cpus, 0)::float8) filter (where held.cpus is not null), 0) as cpus,
               nullif(avg(coalesce(size.gpus, 0)::float8) filter (where held.gpus is not null), 0) as gpus
        from unnest(r.name_ids) as node
        left join lateral (select cpus, gpus from node_sizes where name_id = node limit 1) as size on true
        where (terms.node_cpus is null and held.cpus is not null or terms.node_gpus is null and held.gpus is not null)
          and coalesce(node <> all(held.names_apart), true)
    ) as sizes
), entries as (
    select run_id, cluster_id, job_id, user_name, account, at, cap as cap_hours, node_cpus, node_gpus, was_credited,
           self_reported, held_hours, 1 as sign,
           round((hours * least(coalesce(nodes, 0), greatest(cpus / node_cpus, gpus / node_gpus)))::numeric, 4)
               as node_hours,
           round((hours * coalesce(cpus, 0))::numeric, 4) as cpu_hours,
           round((hours * coalesce(gpus, 0))::numeric, 4) as gpu_hours
    from lost
    union all
    select run_id, cluster_id, job_id collate "C", user_name, account, at, cap_hours, node_cpus, node_gpus, true,
           false, 0, -1, node_hours, cpu_hours, gpu_hours
    from credited
), lines as (
    select run_id, cluster_id, max(at) as at, max(sign) = 1 as is_lost,
           (sum(sign * node_hours), sum(sign * cpu_hours), sum(sign * gpu_hours)) <> (0, 0, 0) as is_due,
           bool_or(was_credited) as was_credited, bool_or(self_reported) as self_reported,
           max(held_hours) as held_hours, account,
           coalesce(sum(node_hours) filter (where sign = 1), 0) as node_hours,
           coalesce(sum(cpu_hours) filter (where sign = 1), 0) as cpu_hours,
           coalesce(sum(gpu_hours) filter (where sign = 1), 0) as gpu_hours,
           sum(sign * node_hours) as due_node_hours, sum(sign * cpu_hours) as due_cpu_hours,
           sum(sign * gpu_hours) as due_gpu_hours, max(job_id) as job_id, max(user_name) as user_name,
           max(cap_hours) as cap_hours, max(node_cpus) as node_cpus, max(node_gpus) as node_gpus
    from entries group by run_id, cluster_id, account
)
insert into credit_lines (run_id, cluster_id, at, is_lost, is_due, is_correction, self_reported, account, node_hours,
                          cpu_hours, gpu_hours, due_node_hours, due_cpu_hours, due_gpu_hours, job_id, user_name,
                          cap_hours, node_cpus, node_gpus, held_hours)
select run_id, cluster_id, at, is_lost, is_due,
       is_due and (was_credited or exists (select from credit_batches as batch
                                           where batch.cluster_id = lines.cluster_id and batch.span @> lines.at)),
       self_reported, account, node_hours, cpu_hours, gpu_hours, due_node_hours, due_cpu_hours, due_gpu_hours, job_id,
       user_name, cap_hours, node_cpus, node_gpus, held_hours
from lines where is_lost or is_due
