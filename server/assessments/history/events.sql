-- Up to the second $3, the actions on the nodes of cluster $1, and their faults after $2.
select e.id as "id!", e.name_id as "name_id!", e.kind as "kind!: EventKind", e.at as "at!", e.unproven as "unproven!",
       left(e.note, 200) as note,
       s.id as "signature_id?", s.title as "signature_title?"
from node_events e
left join current_signatures s on s.stored_id = e.signature_id
where e.cluster_id = $1 and e.kind <> 'note' and e.at < to_timestamp($3::bigint + 1)
  and (e.kind <> 'fault' or e.at >= to_timestamp($2::bigint + 1))
