-- The scheduler saw a success, so the script may have got over the error. It is still evidence against a node.
alter table failures add column completed boolean not null default false;

update failures set completed = true,
    blame = case when blame = 'system' and not blame_overruled then 'unknown' else blame end
from runs where runs.id = run_id and run_outcome(runs.state, runs.exit_code, false) = 'passed';

-- The one definition of a run's blame: staff's, else the revised, else the log's. Only staff can say that the
-- machine killed a run that completed.
create or replace function run_blame(failure failures, revised blame) returns blame
language sql immutable parallel safe as $$
    select case when not is_revisable(failure) then failure.blame
                when failure.completed and revised = 'system' then 'unknown'
                else coalesce(revised, failure.blame) end
$$;
