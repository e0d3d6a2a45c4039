-- The signatures that cluster $1 met from $3 to just before $4, each also counted from $2 to $3.
with met as (
    select s.id,
           count(*) filter (where f.at >= $3) as failures,
           count(*) filter (where f.at < $3) as failures_before,
           count(distinct f.user_name) filter (where f.at >= $3) as users,
           coalesce(sum(f.node_hours) filter (where f.at >= $3), 0) as node_hours,
           max(f.at) as last_seen
    from failures f
    join current_signatures s on s.stored_id = f.signature_id
    where f.cluster_id = $1 and f.at >= $2 and f.at < $4
    group by s.id
)
select met.id as "id!", s.title as "title!", s.domain as "domain!: Domain", s.muted as "muted!", s.resolved_at,
       met.failures as "failures!", met.failures_before as "failures_before!", met.users as "users!",
       met.node_hours as "node_hours!", met.last_seen as "last_seen!",
       (select min((select min(at) from failures where signature_id = stored.id and cluster_id = $1))
        from signatures stored
        where stored.id = met.id or stored.merged_into = met.id) as "first_seen!"
from met
join current_signatures s on s.stored_id = met.id
where met.failures > 0
order by s.muted, met.failures desc, met.node_hours desc, met.id
