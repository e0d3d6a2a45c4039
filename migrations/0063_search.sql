-- What the job list and the search box look for.

create index runs_by_partition on runs (text_key(partition), at) where text_key(partition) is not null;
create index runs_by_account on runs (text_key(account), at) where text_key(account) is not null;
create index node_events_by_words on node_events using gin (words(note));

-- The id of the array that a run is a task of.
create function array_of(run runs) returns text language sql immutable parallel safe
as $$ select coalesce(substring(run.job_alias from '^(\d+)_\d+$'), substring(run.job_id from '^(\d+)_\d+$')) $$;

-- A job's runs, and those of its tasks if it is an array. In the C collation, what starts with `19_` lies
-- below `19` and a backtick.
create function runs_of_job(job text) returns setof runs language sql stable parallel safe
as $$
    select * from runs
    where job_id = job or job_alias = job
       or (job_id > job || '_' and job_id < job || '`') or (job_alias > job || '_' and job_alias < job || '`')
$$;
