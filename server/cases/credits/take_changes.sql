-- Empties `credit_changes`. A run brings the one that it was folded into, and its job's other components.
with deleted as (delete from credit_changes returning run_id), taken as (select distinct run_id from deleted)
select distinct unnest(
    run_id || array(select into_id from folded_runs where id = run_id)
           || array(select other.id from runs as own, runs as other
                    where own.id = run_id and het_job(own.job_id, own.job_alias) is not null
                      and other.cluster_id = own.cluster_id
                      and het_job(other.job_id, other.job_alias) = het_job(own.job_id, own.job_alias))
) as "id!"
from taken order by 1
