-- The events of cluster $1 that bear on findings. More conditions follow.
select e.id, e.name_id, e.kind, e.at, case when e.kind = 'fault' then left(e.note, 200) end, s.id, s.title
from node_events e
left join current_signatures s on s.stored_id = e.signature_id
where e.cluster_id = $1 and e.kind <> 'note'
