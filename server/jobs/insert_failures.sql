with new_failures as (
    insert into failures select * from unnest($1::failures[])
), given as (
    select failure.run_id, diagnosis.diagnosis
    from unnest($1::failures[]) with ordinality as failure
    join unnest($2::jsonb[]) with ordinality as diagnosis (diagnosis, ordinality) using (ordinality)
), new_signatures as (
    -- Sorted, so that two uploads with the same new signatures cannot deadlock.
    insert into signatures (id, title, advice, domain)
    select distinct on (1) diagnosis #>> '{signature,id}', diagnosis #>> '{signature,title}',
           diagnosis #>> '{signature,advice}', diagnosis #>> '{cause,domain}'
    from given
    order by 1
    on conflict do nothing
)
insert into diagnoses select * from given
