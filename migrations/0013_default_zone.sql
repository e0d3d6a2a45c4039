-- Tells a cluster whose zone was set to UTC from one whose zone was never set.
alter table clusters add column time_zone_is_default boolean not null default true;
update clusters set time_zone_is_default = false where time_zone <> 'UTC';
