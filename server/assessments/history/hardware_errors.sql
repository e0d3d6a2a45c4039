-- For each name of cluster $1, how many hardware errors it had after the second $2 and up to $3, and
-- when the last was.
select name_id as "name_id!", count(*) as "count!", extract(epoch from max(at))::bigint as "last!"
from (
    select unnest(case when origin_scope = 'some' then origin_ids
                       else (select name_ids from runs where id = run_id and cardinality(name_ids) = 1) end) as name_id,
           at
    from failures where cluster_id = $1 and domain = 'node'
    union all
    select name_id, at from node_events where cluster_id = $1 and kind = 'fault'
) as errors
where at >= to_timestamp($2::bigint + 1) and at < to_timestamp($3::bigint + 1)
group by name_id
