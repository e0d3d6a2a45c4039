with given as (
    select unnest($1::bigint[]) as run_id, unnest($2::int[]) as cluster_id, unnest($3::timestamptz[]) as at,
           unnest($4::text[]) as signature_id, unnest($5::text[]) as variant,
           unnest($6::failure_domain[]) as domain, unnest($7::origin_scope[]) as origin_scope,
           unnest($8::text[])::int[] as origin_ids,
           unnest($9::text[]) as user_name, unnest($10::text[]) as job_name,
           unnest($11::int[]) as node_count, unnest($12::float8[]) as node_hours,
           unnest($13::text[]) as cause_file, unnest($14::bigint[]) as cause_line,
           unnest($15::text[]) as cause_text, unnest($16::job_state[]) as state,
           unnest($17::jsonb[]) as diagnosis, unnest($18::caused_by[]) as caused_by,
           unnest($19::blame[]) as blame, unnest($20::boolean[]) as blame_overruled,
           unnest($21::boolean[]) as completed
), new_failures as (
    insert into failures (run_id, cluster_id, at, signature_id, variant, domain, origin_scope, origin_ids,
                          user_name, job_name, node_count, node_hours, cause_file, cause_line, cause_text,
                          state, caused_by, blame, blame_overruled, completed, unproven)
    select run_id, cluster_id, at, signature_id, variant, domain, origin_scope, origin_ids, user_name,
           job_name, node_count, node_hours, cause_file, cause_line, cause_text, state, caused_by, blame,
           blame_overruled, completed, diagnosis @> '{"cause": {"unproven": true}}'
    from given
), new_signatures as (
    -- Sorted, so that two uploads with the same new signatures cannot deadlock.
    insert into signatures (id, title, advice, domain)
    select distinct on (signature_id)
           signature_id, diagnosis #>> '{signature,title}', diagnosis #>> '{signature,advice}', domain
    from given
    order by signature_id
    on conflict do nothing
)
insert into diagnoses (run_id, diagnosis) select run_id, diagnosis from given
