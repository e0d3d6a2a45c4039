-- A token tied to the run's user gave or changed its state, nodes or times, and no other has stated its end since.
alter table runs add column self_reported boolean not null default false;

-- Only a run that passed is clean work. One that was requeued, or whose end nothing tells, is neither.
create function run_outcome(state job_state, exit_code int, has_failure boolean) returns text
language sql immutable parallel safe as $$
    select case when has_failure then 'failed'
                when state = 'COMPLETED' or state is null and exit_code = 0 then 'passed'
                else 'neither' end
$$;
