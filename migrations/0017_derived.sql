-- What the worker derives, and how it learns that something has changed.

-- Triggers fill it in the writer's own transaction, so no writer can forget. Rows are only added, so
-- uploads share none. The worker empties it.
create table changes (
    cluster_id int not null,
    -- The hour that the changed runs or faults lie in.
    hour timestamptz,
    -- Someone decided something, and expects to see its effect.
    is_decision boolean not null default false
);
create index changes_by_cluster on changes (cluster_id);

-- It rises each time that the worker takes a cluster's changes.
create table revisions (
    cluster_id int primary key references clusters on delete cascade,
    revision bigint not null,
    -- The last one that held a decision.
    last_decision bigint not null
);

create function note_changed_runs() returns trigger language plpgsql as $$
begin
    if tg_op <> 'DELETE' then
        insert into changes (cluster_id, hour) select distinct cluster_id, date_trunc('hour', at) from new_rows;
    end if;
    if tg_op <> 'INSERT' then
        insert into changes (cluster_id, hour) select distinct cluster_id, date_trunc('hour', at) from old_rows;
    end if;
    return null;
end $$;

-- Health checks report faults too often for each to count as a decision.
create function note_changed_events() returns trigger language plpgsql as $$
begin
    if tg_op = 'DELETE' then
        insert into changes (cluster_id, is_decision) select distinct cluster_id, true from old_rows;
    elsif tg_op = 'UPDATE' then
        -- An event that is sent again changes nothing.
        insert into changes (cluster_id, is_decision)
        select distinct cluster_id, true from (table new_rows except table old_rows) as changed;
    else
        insert into changes (cluster_id, is_decision)
        select distinct cluster_id, kind <> 'fault' from new_rows where kind <> 'note';
    end if;
    return null;
end $$;

create function note_changed_names() returns trigger language plpgsql as $$
begin
    insert into changes (cluster_id) select distinct cluster_id from new_rows;
    return null;
end $$;

create function note_changed_correction() returns trigger language plpgsql as $$
begin
    insert into changes (cluster_id, is_decision)
    select cluster_id, true from runs where id = coalesce(new.run_id, old.run_id);
    return null;
end $$;

-- Signatures belong to no cluster.
create function note_changed_signatures() returns trigger language plpgsql as $$
begin
    insert into changes (cluster_id, is_decision) select id, true from clusters where exists (select from new_rows);
    return null;
end $$;

-- Held while a cluster's daily totals are written.
create function lock_totals(cluster_id int) returns void language sql
return pg_advisory_xact_lock(hashtext('totals'), cluster_id);

create function note_changed_cluster() returns trigger language plpgsql as $$
begin
    insert into changes (cluster_id, is_decision) values (new.id, true);
    if new.time_zone <> old.time_zone then
        -- Every day begins at another moment.
        perform lock_totals(new.id);
        insert into changes (cluster_id, hour)
        select distinct new.id, (day + shift + time '12:00') at time zone new.time_zone
        from run_days, generate_series(-2, 2) as shift where cluster_id = new.id;
    end if;
    return null;
end $$;

create trigger on_insert after insert on runs referencing new table as new_rows
    execute function note_changed_runs();
create trigger on_update after update on runs referencing old table as old_rows new table as new_rows
    execute function note_changed_runs();
create trigger on_delete after delete on runs referencing old table as old_rows
    execute function note_changed_runs();
create trigger on_insert after insert on failures referencing new table as new_rows
    execute function note_changed_runs();
create trigger on_update after update on failures referencing old table as old_rows new table as new_rows
    execute function note_changed_runs();
create trigger on_delete after delete on failures referencing old table as old_rows
    execute function note_changed_runs();
create trigger on_insert after insert on node_events referencing new table as new_rows
    execute function note_changed_events();
create trigger on_update after update on node_events referencing old table as old_rows new table as new_rows
    execute function note_changed_events();
create trigger on_delete after delete on node_events referencing old table as old_rows
    execute function note_changed_events();
create trigger on_insert after insert on names referencing new table as new_rows
    execute function note_changed_names();
create trigger on_change after insert or update or delete on corrections for each row
    execute function note_changed_correction();
create trigger on_update after update on signatures referencing new table as new_rows
    execute function note_changed_signatures();
create trigger on_update after update on clusters for each row when (old.* is distinct from new.*)
    execute function note_changed_cluster();

-- As `JobState::has_ended`. A run with no state is taken to be over.
create function has_ended(state job_state) returns boolean language sql immutable parallel safe
return state is null or state not in ('COMPLETING', 'CONFIGURING', 'PENDING', 'RUNNING', 'SUSPENDED');

-- Nothing dates the run, so `at` is only when it arrived.
create function is_undated(run runs) returns boolean language sql immutable parallel safe
return run.at = run.received_at;

-- Totals for each day of a cluster's zone. Read them through the `current_` views.
create table run_days (
    cluster_id int not null references clusters on delete cascade,
    day date not null,
    runs bigint not null
);
create index run_days_by_day on run_days (cluster_id, day);

create table failure_days (
    cluster_id int not null references clusters on delete cascade,
    day date not null,
    -- As diagnosed: join `current_signatures` on `stored_id`.
    signature_id text collate "C" not null,
    domain failure_domain not null,
    failures bigint not null,
    node_hours double precision not null,
    first_at timestamptz not null,
    last_at timestamptz not null
);
create index failure_days_by_day on failure_days (cluster_id, day);
create index failure_days_by_signature on failure_days (signature_id);

-- The days whose stored totals are out of date, each with a span that holds it however clocks change.
create view stale_days as
select cluster_id, day, time_zone,
       (day::timestamp at time zone time_zone) - interval '2 hours' as earliest,
       (day + 1)::timestamp at time zone time_zone as latest
from (
    -- Some zones begin their days within an hour.
    select distinct cluster_id, time_zone, (moment at time zone time_zone)::date as day
    from (select distinct cluster_id, hour from changes where hour is not null) as changed
    join clusters on clusters.id = cluster_id
    cross join lateral (values (hour), (hour + interval '59 minutes')) as ends (moment)
) as days;

create view recounted_run_days as
select stale.cluster_id, stale.day, counted.runs
from stale_days as stale, lateral (
    select count(*) as runs from runs
    where cluster_id = stale.cluster_id and at >= earliest and at < latest
      and (at at time zone time_zone)::date = stale.day
      and (has_ended(state) or exists (select from failures where run_id = runs.id))
    having count(*) > 0
) as counted;

create view recounted_failure_days as
select stale.cluster_id, stale.day, counted.*
from stale_days as stale, lateral (
    select signature_id, domain, count(*) as failures, coalesce(sum(node_hours), 0) as node_hours,
           min(at) as first_at, max(at) as last_at
    from failures
    where cluster_id = stale.cluster_id and at >= earliest and at < latest
      and (at at time zone time_zone)::date = stale.day
    group by signature_id, domain
) as counted;

-- Always exact: the few days that the worker has yet to store are counted on the spot.
create view current_run_days as
select cluster_id, day, runs from run_days
where (cluster_id, day) not in (select cluster_id, day from stale_days)
union all
select cluster_id, day, runs from recounted_run_days;

create view current_failure_days as
select cluster_id, day, signature_id, domain, failures, node_hours, first_at, last_at from failure_days
where (cluster_id, day) not in (select cluster_id, day from stale_days)
union all
select cluster_id, day, signature_id, domain, failures, node_hours, first_at, last_at
from recounted_failure_days;

insert into changes (cluster_id, hour) select distinct cluster_id, date_trunc('hour', at) from runs;

-- A window that someone wants assessed.
create table assessment_windows (
    id int generated by default as identity primary key,
    cluster_id int not null references clusters on delete cascade,
    days int not null,
    -- Null for a window that ends with the cluster's newest job or fault.
    until timestamptz,
    -- The build that reads and writes its assessment. Two versions may run side by side.
    build text not null,
    wanted_at timestamptz not null default now(),
    failed_at timestamptz
);
create unique index assessment_windows_once
    on assessment_windows (cluster_id, days, build, coalesce(until, 'infinity'));

-- Apart from its window, which readers update while the worker holds an older snapshot.
create table assessments (
    window_id int primary key references assessment_windows on delete cascade,
    revision bigint not null,
    -- It reflects every write before this.
    computed_at timestamptz not null,
    -- When the passing of time alone changes it.
    valid_until timestamptz,
    seconds_taken double precision not null,
    -- zstd-compressed JSON.
    body bytea not null
);
alter table assessments alter body set storage external;

create view assessment_states as
select windows.id, windows.cluster_id, days, until, build, wanted_at, failed_at, computed_at, seconds_taken,
       computed_at is null or coalesce(revisions.revision > assessments.revision or valid_until <= now(), false)
           or exists (select from changes where cluster_id = windows.cluster_id) as is_outdated,
       coalesce(last_decision > assessments.revision, false)
           or exists (select from changes where cluster_id = windows.cluster_id and is_decision) as lacks_decision
from assessment_windows as windows
left join assessments on window_id = windows.id
left join revisions on revisions.cluster_id = windows.cluster_id;
