-- Accounts that an LDAP directory or an OIDC provider vouches for.

alter table users
    add column source text not null default 'local' check (source in ('local', 'ldap', 'oidc')),
    -- Who they are to the provider.
    add column subject text,
    -- What the provider says. `cluster_user` follows it, unless an admin has set another.
    add column provided_cluster_user text,
    add column confirmed_at timestamptz,
    -- From then on its sessions and tokens are refused, until the provider confirms it again.
    add column confirmed_until timestamptz,
    -- Null while no session, token or link depends on the answer.
    add column recheck_at timestamptz,
    -- Of no use without the client's secret, which the database does not hold.
    add column refresh_token text,
    add constraint users_subject_key unique (source, subject),
    add constraint users_outside_check check (
        source = 'local' or (password_hash is null and subject is not null and confirmed_until is not null));

create index users_to_recheck on users (recheck_at) where recheck_at is not null;

-- A token is paused by making it expire. This is the end that it gets back, `infinity` for none.
alter table tokens add column end_after_pause timestamptz;
