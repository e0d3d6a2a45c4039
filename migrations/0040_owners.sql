-- The role `owner` reads one cluster user's jobs.

alter table users
    drop constraint users_role_check,
    add constraint users_role_check check (role in ('owner', 'viewer', 'staff', 'admin')),
    -- The name that the scheduler knows them by; null if it is the account's own.
    add column cluster_user text;

alter table tokens
    drop constraint tokens_role_check,
    add constraint tokens_role_check check (role in ('upload', 'owner', 'viewer', 'staff', 'admin')),
    drop constraint tokens_check,
    add constraint tokens_ties_check check (role in ('upload', 'owner') or (cluster is null and user_name is null)),
    add constraint tokens_owner_check check (role <> 'owner' or user_name is not null);
