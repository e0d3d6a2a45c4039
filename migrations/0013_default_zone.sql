-- Tells a cluster whose zone was set to UTC from one whose zone was never set.
alter table clusters add column time_zone_is_default boolean not null default true;
update clusters set time_zone_is_default = false where time_zone <> 'UTC';

-- Its own start and end were read in an assumed zone, so the same record in another zone corrects them.
alter table runs add column zone_assumed boolean not null default false;
-- A run that arrived as it ended was timed by a collector or a hook. Any other may come from an import.
update runs set zone_assumed = true
where coalesce(started_at, ended_at) is not null
  and received_at - coalesce(ended_at, started_at) not between interval '-1 minute' and interval '10 minutes';
