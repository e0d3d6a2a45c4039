-- Up to $2, the runs on or blamed on the names $3 in the $5 seconds before each stopped, at $4 or
-- else with its last run that passed or failed, or else with its last hardware error.
and r.at < to_timestamp($2 + 1)
and r.id = any(array(
    with stopped as materialized (
        select id, coalesce(
            to_timestamp(at),
            (select max(at) filter (where at < to_timestamp($2 + 1)) from runs
             where name_ids @> array[given.id]
               and run_outcome(state, exit_code, exists (select from failures where run_id = runs.id)) <> 'neither'),
            (select max(at) filter (where at < to_timestamp($2 + 1)) from failures
             where origin_scope = 'some' and origin_ids @> array[given.id] and domain = 'node')
        ) as at
        from unnest($3::int[], $4::bigint[]) as given (id, at)
    )
    select own.id
    from stopped, lateral (
        select id, at from runs where name_ids @> array[stopped.id]
        union all
        select run_id, at from failures where origin_scope = 'some' and origin_ids @> array[stopped.id]
        offset 0
    ) own
    where stopped.at - make_interval(secs => $5) < to_timestamp($2)
      and own.at > stopped.at - make_interval(secs => $5)
      and own.at < to_timestamp($2 + 1)
))
