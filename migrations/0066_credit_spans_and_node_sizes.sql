-- When the runs ended that a batch was approved for. Whatever falls due for that time later is a correction.
alter table credit_batches add column span tstzrange;

-- How large the scheduler says that a node is.
create table stated_node_sizes (
    name_id int primary key references names on delete cascade,
    cpus int not null,
    gpus int
);
