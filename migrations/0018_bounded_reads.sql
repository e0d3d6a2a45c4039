-- The week that holds a moment, as a key of `runs_by_node`.
create function week_key(moment timestamptz) returns timestamptz[] language sql immutable parallel safe
return array[date_bin('7 days', moment, timestamptz '2001-01-01 00:00Z')];

-- The keys of all the weeks that a stretch of time touches.
create function week_keys(earliest timestamptz, latest timestamptz) returns timestamptz[]
language sql stable parallel safe
return array(select generate_series((week_key(earliest))[1], latest, interval '168 hours'));

-- One more key for each run finds a node's runs of some weeks without reading its others.
drop index runs_by_node;
create index runs_by_node on runs using gin (name_ids, week_key(at)) where name_ids is not null;

-- A name or a variant may be too long for an index. A hash of 64 bits is small, and as good as unique.
create function text_key(text) returns bigint language sql immutable parallel safe
return hashtextextended($1, 0);

create index runs_by_name on runs (text_key(name), at) where text_key(name) is not null;
create index failures_by_variant on failures (text_key(variant), at) where text_key(variant) is not null;

-- A filter of failures needs no join, which would read all the runs of a state, user or name to find none.
alter table failures add column state job_state;
update failures set state = runs.state from runs where runs.id = run_id and runs.state is not null;
create index failures_by_state on failures (cluster_id, state, at);
create index failures_by_user on failures (user_name, at) where user_name is not null;
create index failures_by_name on failures (text_key(job_name), at) where text_key(job_name) is not null;

-- The ids of the names where a failure arose. A failure that arose everywhere points at none.
create function origin_name_ids(failure failures) returns int[] language sql immutable parallel safe
as $$ select case when failure.origin_scope = 'some' then failure.origin_ids else '{}' end $$;

-- Whether `origin_name_ids` holds any of these, in the form that `failures_by_origin` serves.
create function originates_on(failure failures, name_ids int[]) returns boolean language sql immutable parallel safe
as $$ select failure.origin_scope = 'some' and failure.origin_ids && name_ids $$;
