-- The runs of cluster $1 that are over, each with its failure. More conditions follow.
select r.id,
       r.user_name,
       r.name,
       case when strpos(r.job_id, '_') > 0 then r.job_id else r.job_alias end,
       r.name_ids,
       r.node_count,
       r.task_count,
       r.started_at,
       r.at,
       s.id,
       s.title,
       f.domain,
       f.origin_scope,
       f.origin_ids,
       case when r.state = 'TIMEOUT' then r.log_modified_at end,
       r.at = r.received_at,
       coalesce(c.origin = '{}', false),
       run_outcome(r.state, r.exit_code, f.run_id is not null),
       coalesce(r.state in ('NODE_FAIL', 'BOOT_FAIL'), false),
       r.self_reported
from runs r
left join failures f on f.run_id = r.id
left join current_signatures s on s.stored_id = f.signature_id
left join corrections c on c.run_id = f.run_id
where r.cluster_id = $1
  and (f.run_id is not null or r.state is null
       or r.state not in ('COMPLETING', 'CONFIGURING', 'PENDING', 'RUNNING', 'SUSPENDED'))
