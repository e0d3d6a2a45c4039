#!/bin/sh
# Runs a Postgres program for as long as standard input stays open, so that it
# stops however its parent ends. Standard output is the locked directory, which
# the program inherits as descriptor 9.
exec 9<&1 8<&0 >&2 </dev/null

"$@" 8<&- &
program=$!

# A program that is still starting may miss the first signal.
{
    read -r _ <&8
    while kill -INT "$program"; do sleep 1; done
} 9<&- >/dev/null 2>&1 &
watcher=$!

wait "$program"
status=$?
kill "$watcher" 2>/dev/null
exit "$status"
