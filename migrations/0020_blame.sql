-- Each has a Rust enum with the same values, in the crate `ingest`.
create type blame as enum ('system', 'user', 'nobody', 'unknown');
create type caused_by as enum ('job', 'either', 'machine');

alter table corrections add column blame blame;

alter table failures
    add column caused_by caused_by not null default 'either',
    -- What the log alone says, or what staff said. Read it through `run_blame`.
    add column blame blame not null default 'unknown',
    add column blame_overruled boolean not null default false;

-- Its trigger has the daily totals counted again.
update failures set
    caused_by = case when domain in ('node', 'network', 'storage') then 'machine'
                     when domain in ('limit', 'cancelled') then 'job' else 'either' end::caused_by,
    blame = case when domain in ('node', 'network', 'storage') then 'system'
                 when domain = 'cancelled' then 'nobody' else 'user' end::blame
where domain <> 'unknown';

create index failures_by_blame on failures (cluster_id, blame, at);
analyze failures;

-- The runs that an assessment explains otherwise, or better, than their logs do. The worker writes it
-- from a snapshot, so it has no trigger, and no foreign key to runs that may have gone meanwhile.
create table revised_blames (
    run_id bigint primary key,
    cluster_id int not null references clusters on delete cascade,
    -- As in `failures`.
    at timestamptz not null,
    blame blame not null,
    -- One sentence, fit for the job's owner.
    reason text not null,
    evidence_from timestamptz
);
create index revised_blames_by_blame on revised_blames (cluster_id, blame, at);

-- No other run's evidence outweighs staff, or a failure that only the job itself can cause.
create function is_revisable(failure failures) returns boolean language sql immutable parallel safe
as $$ select not failure.blame_overruled and failure.caused_by <> 'job' $$;

-- The one definition of a run's blame: staff's, else the revised, else the log's.
create function run_blame(failure failures, revised blame) returns blame language sql immutable parallel safe
as $$ select case when is_revisable(failure) then coalesce(revised, failure.blame) else failure.blame end $$;

-- As in `failures`: `totals::losses` applies the revisions.
alter table failure_days add column blame blame not null default 'unknown';

create or replace view recounted_failure_days as
select stale.cluster_id, stale.day, counted.*
from stale_days as stale, lateral (
    select signature_id, domain, count(*) as failures, coalesce(sum(node_hours), 0) as node_hours,
           min(at) as first_at, max(at) as last_at, blame
    from failures
    where cluster_id = stale.cluster_id and at >= earliest and at < latest
      and (at at time zone time_zone)::date = stale.day
    group by signature_id, domain, blame
) as counted;

create or replace view current_failure_days as
select cluster_id, day, signature_id, domain, failures, node_hours, first_at, last_at, blame from failure_days
where (cluster_id, day) not in (select cluster_id, day from stale_days)
union all
select cluster_id, day, signature_id, domain, failures, node_hours, first_at, last_at, blame
from recounted_failure_days;
