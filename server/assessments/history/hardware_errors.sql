-- For each name of cluster $1, how many hardware errors it has had up to $2, and when the last was.
select id, count(*), extract(epoch from max(at))::bigint
from (
    select unnest(case when origin_scope = 'some' then origin_ids
                       else (select name_ids from runs where id = run_id and cardinality(name_ids) = 1) end) as id,
           at
    from failures
    where cluster_id = $1 and domain = 'node' and at < to_timestamp($2 + 1)
    union all
    select name_id, at from node_events where cluster_id = $1 and kind = 'fault' and at < to_timestamp($2 + 1)
) errors
group by id
