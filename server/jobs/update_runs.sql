update runs
set (job_id, job_alias, user_name, name, partition, nodes, name_ids, node_count, task_count,
     started_at, ended_at, state, exit_code, steps, failed_node, no_log_reason, log_modified_at,
     from_steps, has_log, diagnosis_error, at, self_reported, typed, cancelled_by, never_started)
  = (new.job_id, new.job_alias, new.user_name, new.name, new.partition, new.nodes, new.name_ids,
     new.node_count, new.task_count, new.started_at, new.ended_at, new.state, new.exit_code,
     new.steps, new.failed_node, new.no_log_reason, new.log_modified_at,
     new.from_steps, new.has_log, new.diagnosis_error, new.at, new.self_reported, new.typed,
     new.cancelled_by, new.never_started)
from unnest($1::runs[]) as new
where runs.id = new.id
