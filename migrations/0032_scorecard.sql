-- Derived: the findings that stood at a past moment, judged from what had happened by then.
create table replays (
    cluster_id int not null references clusters on delete cascade,
    at timestamptz not null,
    -- Of the history that it was judged from, so that a later import has it judged again.
    fingerprint bigint not null,
    -- A list of `cases::scorecard::replay::Sighting`.
    findings jsonb not null,
    primary key (cluster_id, at)
);

-- The work that was done, against which failures are rated.
alter table run_days add column node_hours double precision not null default 0;

create or replace view recounted_run_days as
select stale.cluster_id, stale.day, counted.runs, counted.node_hours
from stale_days as stale, lateral (
    select count(*) as runs,
           coalesce(sum(node_count * greatest(date_part('epoch', ended_at - started_at), 0) / 3600), 0) as node_hours
    from runs
    where cluster_id = stale.cluster_id and at >= earliest and at < latest
      and (at at time zone time_zone)::date = stale.day
      and (has_ended(state) or exists (select from failures where run_id = runs.id))
    having count(*) > 0
) as counted;

create or replace view current_run_days as
select cluster_id, day, runs, node_hours from run_days
where (cluster_id, day) not in (select cluster_id, day from stale_days)
union all
select cluster_id, day, runs, node_hours from recounted_run_days;

insert into changes (cluster_id, hour)
select cluster_id, (day + time '12:00') at time zone time_zone from run_days join clusters on id = cluster_id;
