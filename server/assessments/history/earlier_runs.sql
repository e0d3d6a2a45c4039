-- After the second $2 and up to $3, the runs on or blamed on the names $4 in the $6 seconds before each
-- stopped: at $5, or else with its last run that passed or failed, or else with its last hardware error.
select distinct own.id as "id!"
from unnest($4::int[], $5::bigint[]) as stopped (name_id, at), lateral (
    select id, at,
           coalesce(to_timestamp(stopped.at),
                    max(at) filter (where has_outcome) over (),
                    max(at) filter (where is_hardware_error) over ()) - make_interval(secs => $6::bigint) as since
    from (
        select id, at, false as is_hardware_error,
               stopped.at is null and run_outcome(
                   state, exit_code, exists (select from failures where run_id = runs.id)
               ) <> 'neither' as has_outcome
        from runs where cluster_id = $1 and name_ids @> array[stopped.name_id]
        union all
        select run_id, at, domain = 'node', false
        from failures where cluster_id = $1 and originates_on(failures, array[stopped.name_id])
    ) as named
    where at >= to_timestamp($2::bigint + 1) and at < to_timestamp($3::bigint + 1)
) as own
where own.at > own.since and own.since < to_timestamp($3::bigint)
