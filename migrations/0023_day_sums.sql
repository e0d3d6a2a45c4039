-- A cluster's failures and the sums of its other runs, for one day in UTC. An assessment reads these in
-- place of the runs, and stores those that it had to make.
create table day_sums (
    cluster_id int not null references clusters on delete cascade,
    -- Since 1970.
    day int not null,
    -- The cluster's revision that last changed the day.
    changed_in bigint not null,
    -- The build that packed it. Both are null from a change until the day is summed again.
    build text,
    body bytea,
    primary key (cluster_id, day)
);
alter table day_sums alter body set storage external;

create function utc_day(moment timestamptz) returns int language sql immutable parallel safe
return (moment at time zone 'UTC')::date - date '1970-01-01';
