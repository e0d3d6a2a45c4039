-- The failures of cluster $1 on the days $2 to $3 of the zone $4. The daily totals hold the blame of the
-- log or of staff, so each run whose blame was revised moves from one sum to another.
with moved as (
    select (f.at at time zone $4)::date as day, f.domain, f.blame as logged, f.revised,
           count(*) as failures, coalesce(sum(f.node_hours), 0) as node_hours
    from revised_blames b, lateral (
        -- The limit keeps the planner from reading every failure of all time.
        select at, domain, blame, run_blame(failures, b.blame) as revised, node_hours
        from failures where run_id = b.run_id limit 1
    ) f
    where b.cluster_id = $1 and b.at >= $2::date - interval '1 day' and b.at < $3::date + interval '2 days'
      and f.revised <> f.blame
    group by 1, 2, 3, 4
), parts as (
    select day, domain, blame, failures, node_hours from current_failure_days where cluster_id = $1
    union all
    select day, domain, logged, -failures, -node_hours from moved
    union all
    select day, domain, revised, failures, node_hours from moved
)
select day as "day!", domain as "domain!: Domain", blame as "blame!: Blame", sum(failures)::bigint as "failures!",
       greatest(sum(node_hours), 0) as "node_hours!"
from parts where day between $2 and $3
group by day, domain, blame having sum(failures) > 0
