with loaded as (select unnest($1::text[])::regclass as relation)

select format('drop index %s', indexrelid::regclass) as "before!", pg_get_indexdef(indexrelid) as "after!"
from loaded join pg_index on indrelid = relation
where not indisunique and not indisexclusion

union all

select format('alter table %s drop constraint %I', relation, conname),
       format('alter table %s add constraint %I %s', relation, conname, pg_get_constraintdef(oid))
from loaded join pg_constraint on conrelid = relation
where contype = 'f'

union all

select format('alter table %s disable trigger user', relation),
       format('alter table %s enable trigger user', relation)
from loaded
