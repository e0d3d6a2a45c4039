-- Credits are stored line by line, so that a read costs no more as runs are approved.
drop function credit_lines;

-- Derived: for each run and account, the hours that were lost to the system and those that are still due.
create table credit_lines (
    run_id bigint not null,
    cluster_id int not null references clusters on delete cascade,
    at timestamptz not null,
    -- The run's blame is the system's, and it is of this account.
    is_lost boolean not null,
    is_due boolean not null,
    is_correction boolean not null,
    self_reported boolean not null,
    -- The run's whole nodes for all of its time, which the scorecard sets against those of all runs.
    held_hours double precision not null,
    account text not null,
    node_hours numeric not null,
    cpu_hours numeric not null,
    gpu_hours numeric not null,
    due_node_hours numeric not null,
    due_cpu_hours numeric not null,
    due_gpu_hours numeric not null,
    job_id text not null,
    user_name text,
    -- As in `credits`.
    cap_hours double precision,
    node_cpus double precision,
    node_gpus double precision
);
create index credit_lines_by_run on credit_lines (run_id);
create index credit_lines_by_time on credit_lines (cluster_id, at);
create index credit_corrections on credit_lines (cluster_id, at) where is_correction;

-- The lines of a stretch of time, and earlier ones whose credit is no longer right.
create function credits_between(of_cluster int, earliest timestamptz, latest timestamptz)
returns setof credit_lines language sql stable as $$
    select * from credit_lines where cluster_id = of_cluster and at between earliest and latest
    union all
    select run_id, cluster_id, at, false, is_due, is_correction, self_reported, held_hours, account, 0::numeric,
           0::numeric, 0::numeric, due_node_hours, due_cpu_hours, due_gpu_hours, job_id, user_name, cap_hours,
           node_cpus, node_gpus
    from credit_lines where cluster_id = of_cluster and is_correction and at < earliest and at <= latest
$$;

-- The mean size of a run's nodes under which it was first credited, and stays.
alter table credits add column node_cpus double precision, add column node_gpus double precision;
create index credits_by_run on credits (run_id);

alter table credit_batches
    add column run_count bigint not null default 0, add column correction_count bigint not null default 0,
    add column node_hours numeric not null default 0, add column cpu_hours numeric not null default 0,
    add column gpu_hours numeric not null default 0;
update credit_batches set (run_count, correction_count, node_hours, cpu_hours, gpu_hours) = (
    select count(*) filter (where not is_correction), count(*) filter (where is_correction), sum(node_hours),
           sum(cpu_hours), sum(gpu_hours)
    from credits where batch_id = id);

-- Derived: the most that one job has held on a node alone. The node is at least that large, so a run's part
-- of it is never understated.
create table node_sizes (
    name_id int primary key references names on delete cascade,
    cpus int,
    gpus int
);
create index runs_by_cpus on runs ((name_ids[1]), cpus) where node_count = 1 and cpus > 0 and not self_reported;
create index runs_by_gpus on runs ((name_ids[1]), gpus) where node_count = 1 and gpus > 0 and not self_reported;

-- The revision at which a cluster's nodes were last sized.
create table sized_clusters (
    cluster_id int primary key references clusters on delete cascade,
    revision bigint not null
);

-- The heterogeneous job that a run is a component of: 25 for `25+1`.
create function het_job(job_id text, job_alias text) returns text language sql immutable parallel safe
return case when strpos(coalesce(job_alias, job_id), '+') > 0 then split_part(coalesce(job_alias, job_id), '+', 1) end;
create index runs_by_het_job on runs (het_job(job_id, job_alias), cluster_id) where het_job(job_id, job_alias) is not null;

create function is_lost_to_system(of_run bigint) returns boolean language sql stable
return coalesce((select run_blame(failures, (select blame from revised_blames where run_id = of_run)) = 'system'
                 from failures where run_id = of_run), false);

-- The runs whose lines may be out of date. Like `changes`, it is only added to, and the worker empties it.
create table credit_changes (run_id bigint not null);

create function note_changed_credit() returns trigger language plpgsql as $$
begin
    insert into credit_changes values (coalesce(new.run_id, old.run_id));
    return null;
end $$;

create function note_folded_credit() returns trigger language plpgsql as $$
begin
    insert into credit_changes values (coalesce(new.id, old.id));
    return null;
end $$;

create function note_changed_component() returns trigger language plpgsql as $$
declare
    run runs := case tg_op when 'DELETE' then old else new end;
begin
    insert into credit_changes
    select id from runs
    where het_job(job_id, job_alias) = het_job(run.job_id, run.job_alias) and cluster_id = run.cluster_id;
    return null;
end $$;

-- A run's failure is deleted and written anew whenever its facts change.
create trigger credit_on_change after insert or update or delete on failures for each row
    execute function note_changed_credit();
create trigger credit_on_change after insert or update or delete on revised_blames for each row
    execute function note_changed_credit();
create trigger credit_on_insert after insert on credits for each row
    execute function note_changed_credit();
create trigger credit_on_change after insert or update or delete on folded_runs for each row
    execute function note_folded_credit();
create trigger credit_on_change after insert or update on runs for each row
    when (strpos(coalesce(new.job_alias, new.job_id), '+') > 0) execute function note_changed_component();
create trigger credit_on_delete after delete on runs for each row
    when (strpos(coalesce(old.job_alias, old.job_id), '+') > 0) execute function note_changed_component();

insert into credit_changes
select run_id from failures where blame = 'system'
union select run_id from revised_blames where blame = 'system'
union select run_id from credits;
