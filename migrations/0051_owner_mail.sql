-- Mail to the owners of jobs that the machine killed.

-- Since when it has been on. Nothing that arrived earlier is mailed.
create table owner_mail_period (
    only_row boolean primary key default true check (only_row),
    since timestamptz not null,
    last_on_at timestamptz not null default now()
);

-- Each user who has had, or is to get, such mail.
create table owner_mailboxes (
    user_name text primary key,
    -- In the link that stops the mail. It is good for nothing else, and every mail repeats it.
    stop_code text not null unique default replace(gen_random_uuid()::text, '-', ''),
    stopped boolean not null default false,
    -- Nothing is sent before this: they have just had a mail, or the last attempt failed.
    resting_until timestamptz not null default now(),
    failed_attempts int not null default 0
);

-- The runs that an owner is to be told of, or has been.
create table owner_notices (
    run_id bigint primary key references runs on delete cascade,
    user_name text not null references owner_mailboxes,
    noticed_at timestamptz not null default now(),
    -- It has been mailed, or its owner wanted no mail.
    settled boolean not null default false
);
create index owner_notices_waiting on owner_notices (user_name) where not settled;
