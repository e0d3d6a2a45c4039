update runs
set job_id = new.job_id, job_alias = new.job_alias, user_name = new.user_name, name = new.name,
    partition = new.partition, nodes = new.nodes, name_ids = new.name_ids, node_count = new.node_count,
    task_count = new.task_count, started_at = new.started_at, ended_at = new.ended_at, state = new.state,
    exit_code = new.exit_code, steps = new.steps, failed_node = new.failed_node,
    no_log_reason = new.no_log_reason, log_modified_at = new.log_modified_at, from_steps = new.from_steps,
    has_log = new.has_log, diagnosis_error = new.diagnosis_error, at = new.at,
    self_reported = new.self_reported, typed = new.typed, cancelled_by = new.cancelled_by,
    never_started = new.never_started, zone_assumed = new.zone_assumed, account = new.account,
    cpus = new.cpus, gpus = new.gpus
from (
    select unnest($1::bigint[]) as id, unnest($2::int[]) as cluster_id, unnest($3::text[]) as job_id,
           unnest($4::text[]) as job_alias, unnest($5::text[]) as user_name, unnest($6::text[]) as name,
           unnest($7::text[]) as partition, unnest($8::text[]) as nodes,
           unnest($9::text[])::int[] as name_ids, unnest($10::int[]) as node_count,
           unnest($11::int[]) as task_count, unnest($12::timestamptz[]) as started_at,
           unnest($13::timestamptz[]) as ended_at, unnest($14::job_state[]) as state,
           unnest($15::int[]) as exit_code, unnest($16::jsonb[]) as steps,
           unnest($17::text[]) as failed_node, unnest($18::text[]) as no_log_reason,
           unnest($19::timestamptz[]) as log_modified_at, unnest($20::smallint[]) as from_steps,
           unnest($21::boolean[]) as has_log, unnest($22::text[]) as diagnosis_error,
           unnest($23::timestamptz[]) as at, unnest($24::timestamptz[]) as received_at,
           unnest($25::boolean[]) as self_reported, unnest($26::smallint[]) as typed,
           unnest($27::text[]) as cancelled_by, unnest($28::boolean[]) as never_started,
           unnest($29::boolean[]) as zone_assumed, unnest($30::text[]) as account,
           unnest($31::int[]) as cpus, unnest($32::int[]) as gpus
) as new
where runs.id = new.id
