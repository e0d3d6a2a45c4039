"""A site that powers idle nodes down."""

import unittest
from contextlib import ExitStack

from cluster import Cluster
from machine import until

POWER_SAVING = ["SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=9000", "SuspendTimeout=1"]


class PowerSaving(unittest.TestCase):
    def test_a_node_that_is_powered_down_is_not_drained(self) -> None:
        cluster = Cluster(self.enterContext(ExitStack()), True, *POWER_SAVING)
        cluster.slurm("scontrol", "update", "node=node07", "state=power_down")
        until("its event", lambda: "after SuspendTimeout" in cluster.slurm("sacctmgr", "-P", "show", "event"))
        # The sweep that finds this drain has seen that event too.
        cluster.slurm("scontrol", "update", "node=node08", "state=drain", "reason=fan")
        until("the drain", lambda: "fan" in str(cluster.server.get("/events")))
        events = cluster.server.get("/events")["items"]
        self.assertEqual([(event["node"], event["kind"]) for event in events], [("node08", "drained")])
