-- Forms that a server is handling or has just answered, so that one sent twice takes effect once.
create table submissions (
    id bytea primary key,
    -- Null while it is being handled. Encrypted with a key that only the request itself gives.
    answer bytea,
    expires_at timestamptz not null
);
