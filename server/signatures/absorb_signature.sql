-- Merges $1, and all that was merged into it, into $2, which takes over what staff had set.
with inherited as (
    update signatures as root
    set staff_title = coalesce(root.staff_title, absorbed.staff_title),
        muted = root.muted or absorbed.muted,
        resolved_at = coalesce(root.resolved_at, absorbed.resolved_at),
        created_at = least(root.created_at, absorbed.created_at)
    from signatures as absorbed
    where root.id = $2 and absorbed.id = $1
)
update signatures set merged_into = $2 where id = $1 or merged_into = $1
