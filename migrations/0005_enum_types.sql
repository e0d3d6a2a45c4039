-- Each has a Rust enum with the same values, in the crate `ingest`.
create type job_state as enum (
    'BOOT_FAIL', 'CANCELLED', 'COMPLETED', 'COMPLETING', 'CONFIGURING', 'DEADLINE', 'FAILED', 'NODE_FAIL',
    'OUT_OF_MEMORY', 'PENDING', 'PREEMPTED', 'REQUEUED', 'RESIZING', 'REVOKED', 'RUNNING', 'SPECIAL_EXIT',
    'SUSPENDED', 'TIMEOUT');
create type failure_domain as enum (
    'node', 'network', 'storage', 'limit', 'setup', 'application', 'cancelled', 'unknown');
create type origin_scope as enum ('some', 'all', 'unknown');
create type event_kind as enum ('drained', 'repaired', 'returned', 'cleared', 'fault', 'note');

-- These depend on the columns being text.
drop view current_signatures;
drop index runs_by_state, failures_by_origin;

alter table runs alter state type job_state using state::job_state;
alter table failures alter domain type failure_domain using domain::failure_domain,
                     alter origin_scope type origin_scope using origin_scope::origin_scope;
alter table signatures alter domain type failure_domain using domain::failure_domain;
alter table corrections alter domain type failure_domain using domain::failure_domain;
alter table node_events alter kind type event_kind using kind::event_kind;

create index runs_by_state on runs (cluster_id, state, at) where state <> 'COMPLETED';
create index failures_by_origin on failures using gin (origin_ids) where origin_scope = 'some';

-- Each id that a failure or event may hold, with the signature that it stands for today.
create view current_signatures as
select stored.id as stored_id, root.id, coalesce(root.staff_title, root.title) as title,
       root.domain, root.advice, root.muted, root.resolved_at
from signatures stored
join signatures root on root.id = coalesce(stored.merged_into, stored.id);

-- A change of type discards a column's statistics.
analyze runs, failures, node_events;
