alter table runs add column cancelled_by text, add column never_started boolean not null default false;

-- Slurm gives a job that never started no nodes, and either no start or its end for one.
update runs set never_started = true
where nodes is null and not has_log
  and (no_log_reason = 'the job never started' or (state = 'CANCELLED' and started_at = ended_at));
