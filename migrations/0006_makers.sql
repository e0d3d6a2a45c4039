-- The account that made it, itself or through a token of its own. Null for one from the command line.
alter table tokens add column maker text;
alter table sign_in_links add column maker text;

-- Of all that is recorded as an actor, only an account's name has no space.
update tokens set maker = created_by where created_by not like '% %';

do $$
declare
    child tokens;
begin
    for child in select * from tokens where created_by like 'token %' order by id loop
        update tokens set maker = (
            select maker from tokens parent
            where 'token ' || name = child.created_by and role = 'admin' and id < child.id
              and child.created_at <= coalesce(least(revoked_at, expires_at), 'infinity')
            order by id desc limit 1)
        where id = child.id;
    end loop;
end $$;

-- A token may do no more than its maker. An account that is younger than the token only shares the name.
with revoked as (
    update tokens set revoked_at = now()
    where maker is not null and revoked_at is null and coalesce(expires_at > now(), true) and not exists (
        select from users
        where users.name = maker and not disabled and users.created_at <= tokens.created_at
          and (users.role = 'admin' or tokens.role = 'viewer' or (users.role = 'staff' and tokens.role <> 'admin')))
    returning id, name, maker)
insert into actions (actor, summary)
select 'the upgrade', format('revoked the token %s (%s), which %s made', id, name, maker) from revoked order by id;
