-- Each signature's failures on cluster $1 since $2, which is on the day $3, beside those of the $4 days before.
-- Only runs that had arrived by $5 count, and none that ended between one of $6 and its partner in $7.
with by_user as (
    select s.id, f.user_name, count(*) as failures, min(f.at) as first_seen, max(f.at) as last_seen,
           row_number() over (partition by s.id order by count(*) desc) as place
    from failures f
    join current_signatures s on s.stored_id = f.signature_id
    join runs r on r.id = f.run_id
    where f.cluster_id = $1 and f.at >= $2 and f.domain <> 'cancelled' and not s.muted
      and r.received_at <= $5 and not is_undated(r)
      and not exists (select from unnest($6::timestamptz[], $7::timestamptz[]) as incident (earliest, latest)
                      where f.at between earliest and latest)
    group by s.id, f.user_name
), jobs as (
    select count(*) filter (where day < $3) as usual_days,
           (max(runs) filter (where day >= $3) / avg(runs) filter (where day < $3))::float8 as load
    from current_run_days where cluster_id = $1 and day >= $3::date - $4::int
), before as (
    select s.id, sum(failures)::float8 as failures
    from current_failure_days join current_signatures s on s.stored_id = signature_id
    where cluster_id = $1 and day >= $3::date - $4::int and day < $3
    group by s.id
)
select by_user.id as "id!", sum(by_user.failures)::bigint as "failures!", count(user_name) as "users!",
       coalesce(sum(by_user.failures) filter (where place > 2), 0)::bigint as "failures_of_others!",
       min(first_seen) as "first_seen!", max(last_seen) as "last_seen!",
       coalesce(before.failures / nullif(usual_days, 0), 0) as "usual!", usual_days as "usual_days!",
       coalesce(load, 1) as "load!"
from by_user cross join jobs left join before on before.id = by_user.id
group by by_user.id, before.failures, usual_days, load
