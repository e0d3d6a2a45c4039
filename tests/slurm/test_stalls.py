"""Jobs that hang, and jobs that only seem to."""

import unittest
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

from cluster import Cluster
from machine import stop, until

STEADY = "for step in $(seq 12); do echo step $step; sleep 1; done"
OFF_BUS = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."


class Stalls(unittest.TestCase):
    def test_a_stalled_job_is_told_from_a_quiet_one_and_diagnosed_at_its_limit(self) -> None:
        cluster = Cluster(self.enterContext(ExitStack()), False)
        syslog = cluster.machine.dir / "syslog"
        syslog.touch()
        stop(cluster.collector)
        cluster.start_collector("--watch-interval=1s", "--stall-after=6s", f"--syslog={syslog}")

        def submit(node: int, script: str, user: int = 0) -> str:
            return cluster.submit(script, "--time=1", "-w", f"node0{node}", user=cluster.users[user])

        def stalls() -> dict[str, Any]:
            listed = cluster.server.get("/stalls") or {"items": []}
            return {stall["job_id"]: (stall["sign"], stall["likely_node"]) for stall in listed["items"]}

        hung = submit(1, f"{STEADY}; sleep 900")
        quiet = submit(2, "echo starting; sleep 900", user=1)
        crashed = submit(3, "srun bash -c 'kill -SEGV $$'; sleep 900", user=2)
        paused = submit(4, f"{STEADY}; until [ -e go ]; do sleep 0.2; done; while echo on; do sleep 1; done")
        struck = submit(5, "echo starting; sleep 900")
        cluster.wait_for_output(paused, "step 5")
        now = datetime.now(UTC).isoformat()
        syslog.write_text(f"<4>1 {now} node05 kernel - - - {OFF_BUS}\n")

        expected = {
            hung: ("stopped", None),
            crashed: ("error", "node03"),
            paused: ("stopped", None),
            struck: ("fault", "node05"),
        }
        until("the stalls", lambda: stalls().keys() >= expected.keys())
        self.assertEqual(stalls(), expected)
        (cluster.home() / "go").touch()
        until("the job that goes on is cleared", lambda: paused not in stalls())

        cluster.wait_until_ended(hung, quiet, crashed, paused, struck)
        for job_id, signature in [
            (hung, "hang"),
            (quiet, "time-limit"),
            (crashed, "segmentation-fault"),
            (paused, "time-limit"),
            (struck, "gpu-fallen-off-bus"),
        ]:
            job = cluster.arrived(job_id)
            self.assertEqual((job["state"], job["diagnosis"]["signature"]["id"]), ("TIMEOUT", signature))
        until("no stall is left", lambda: not stalls())
