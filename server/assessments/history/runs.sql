-- The runs of cluster $1 that are over, each with its failure: those with the ids $4, or else those after
-- the second $2 and up to $3.
select r.id as "id!",
       r.user_name,
       r.name,
       r.partition,
       r.name_ids,
       r.node_count,
       r.task_count,
       r.started_at,
       r.at as "at!",
       is_undated(r) as "undated!",
       r.self_reported as "self_reported!",
       run_outcome(r.state, r.exit_code, f.run_id is not null) as "outcome!: Text<RunOutcome>",
       r.state as "state: JobState",
       case when r.state = 'TIMEOUT' then r.log_modified_at end as silent_since,
       f.signature_id as "signature_id?",
       f.caused_by as "caused_by?: CausedBy",
       case when f.domain = 'unknown' and f.cause_line is null then r.exit_code end as bare_exit_code,
       f.domain as "domain?: Domain",
       f.origin_scope as "origin_scope?: OriginScope",
       f.origin_ids as "origin_ids?",
       f.node_hours,
       f.unproven is true as "unproven!",
       coalesce(c.origin = '{}', false) as "corrected_to_no_origin!"
from runs r
left join failures f on f.run_id = r.id
left join corrections c on c.run_id = f.run_id
where r.cluster_id = $1
  and (has_ended(r.state) or f.run_id is not null)
  and case when $4::bigint[] is null
           then r.at >= to_timestamp($2::bigint + 1) and r.at < to_timestamp($3::bigint + 1)
           else r.id = any($4) end
