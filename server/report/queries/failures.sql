-- The newest $4 failures of cluster $1 from $2 to just before $3.
select f.at, r.job_id, f.run_id, f.user_name, f.job_name, f.node_count, f.node_hours, f.domain,
       s.id as signature_id, s.title, f.origin_scope,
       case when f.origin_scope = 'some' then f.origin_ids else '{}' end as origin_ids,
       f.cause_text
from failures f
-- The span is given for runs too, so that no plan reads the older ones.
join runs r on r.id = f.run_id and r.cluster_id = $1 and r.at >= $2 and r.at < $3
join current_signatures s on s.stored_id = f.signature_id
where f.cluster_id = $1 and f.at >= $2 and f.at < $3
order by f.at desc, f.run_id desc
limit $4
