-- Up to $2, the faults of the names $3 in the $5 seconds before each stopped at $4.
and e.kind = 'fault'
and e.at < to_timestamp($2 + 1)
and exists (
    select from unnest($3::int[], $4::bigint[]) as stopped (id, at)
    where stopped.id = e.name_id and (stopped.at is null or e.at > to_timestamp(stopped.at - $5))
)
