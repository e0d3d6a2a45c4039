-- The last step of each kind gives a field. The planner inlines this, so a case costs one look at its steps.
drop function last_step_text;
create function case_fields(of_case bigint) returns table (owner text, ticket text, replaced text)
language sql stable as $$
    select nullif((array_agg(text order by id desc) filter (where kind = 'owner'))[1], ''),
           nullif((array_agg(text order by id desc) filter (where kind = 'ticket'))[1], ''),
           nullif((array_agg(text order by id desc) filter (where kind = 'replaced'))[1], '')
    from case_steps where case_id = of_case
$$;

-- The morning page reads none of the closed cases of past years.
create index current_cases on cases (cluster_id)
where stage <> 'closed' or record -> 'evidence' -> 'unlisted_at' = 'null';

-- Nor do cases or the scorecard read the faults, which are most events.
create index node_actions_by_time on node_events (cluster_id, at) where kind not in ('fault', 'note');
