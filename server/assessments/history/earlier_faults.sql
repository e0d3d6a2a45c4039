-- After the second $2 and up to $3, the faults of the names $4 in the $6 seconds before each stopped at $5.
select e.id as "id!", e.name_id as "name_id!", e.kind as "kind!: EventKind", e.at as "at!", e.unproven as "unproven!",
       case when e.kind = 'fault' then left(e.note, 200) end as note,
       s.id as "signature_id?", s.title as "signature_title?"
from node_events e
left join current_signatures s on s.stored_id = e.signature_id
where e.cluster_id = $1 and e.kind = 'fault'
  and e.at >= to_timestamp($2::bigint + 1) and e.at < to_timestamp($3::bigint + 1)
  and exists (
      select from unnest($4::int[], $5::bigint[]) as stopped (id, at)
      where stopped.id = e.name_id and (stopped.at is null or e.at > to_timestamp(stopped.at - $6::bigint))
  )
