-- A webhook has answered 410.
alter table destinations add column gone boolean not null default false;
-- A webhook's Retry-After.
alter table destinations add column paused_until timestamptz;

-- Once some of a mail's recipients have it, those for whom it is tried again.
alter table deliveries add column waiting_recipients text[];
