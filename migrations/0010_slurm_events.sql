-- Who drained the node, as the scheduler says.
alter table node_events add column done_by text;

-- The collector and imports took what Slurm does to a sound node for a drain. Those go, each with its return,
-- unless the node was also out for a real reason.
with actions as (
    select id, name_id, kind, at, signature_id is null and recorded_by ~ '^(admin token$|token )' as is_automatic,
           note ~* ('^((powered down( after (resume|suspendt[a-z]*\+?))?|future|set to state=future'
                    || '|first registration|cold-start|reboot (asap|requested|issued|complete))( : |$))+$')
               as is_routine,
           count(*) filter (where kind = 'returned')
               over (partition by name_id order by at, kind rows between unbounded preceding and 1 preceding)
               as outage
    from node_events where kind in ('drained', 'returned')
), judged as (
    select *, bool_and(is_automatic and is_routine) filter (where kind = 'drained')
                  over (partition by name_id, outage) as was_sound
    from actions
)
delete from node_events using judged
where node_events.id = judged.id and is_automatic
  and case judged.kind when 'drained' then is_routine else was_sound end;
