-- The MUNGE credentials that any server has taken lately. munged tells a replay only on its own host.
create table spent_credentials (
    hash bytea primary key,
    spent_at timestamptz not null default now()
);
create index spent_credentials_by_time on spent_credentials (spent_at);
