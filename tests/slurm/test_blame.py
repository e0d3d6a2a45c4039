"""Three nodes that are broken in three ways, under a mixed workload."""

import json
import unittest
from contextlib import ExitStack

from cluster import Cluster
from machine import until
from server import CLUSTER

NODES = [f"node{number:02}" for number in range(1, 9)]
LOST_MOUNT, LOST_SOFTWARE, BAD_MEMORY = "node02", "node05", "node07"
BROKEN = (LOST_MOUNT, LOST_SOFTWARE, BAD_MEMORY)
TYPO = "if true; then echo; done"


def install(cluster: Cluster) -> str:
    """Gives each node its own view of the site's files, and returns a job that uses them."""
    site = cluster.machine.dir / "site"
    for node in NODES:
        (site / node / "bin").mkdir(parents=True)
        if node != LOST_MOUNT:
            (site / node / "input.dat").write_text("1 2 3\n")
        if node != LOST_SOFTWARE:
            solver = site / node / "bin" / "solver"
            solver.write_text("#!/bin/bash\n" + ("kill -BUS $$\n" if node == BAD_MEMORY else "sleep 1\n"))
            solver.chmod(0o755)
    return f'set -e; here={site}/$SLURMD_NODENAME; PATH=$here/bin:$PATH; cat "$here/input.dat"; solver'


class Blame(unittest.TestCase):
    def test_the_exclude_list_the_jobs_and_the_report_say_what_was_done(self) -> None:
        cluster = Cluster(self.enterContext(ExitStack()), accounting=False)
        script = install(cluster)
        expected: dict[str, str | None] = {}
        for program in ("relax", "sweep"):
            for number, user in enumerate(cluster.users):
                for node in NODES:
                    job = cluster.submit(script, "-w", node, "-J", program, user=user)
                    expected[job] = "system" if node in BROKEN else None
                # Each user also slips, on a broken node and on a sound one in turn.
                job = cluster.submit(TYPO, "-w", NODES[1 + number], "-J", program, user=user)
                expected[job] = "user"
            for job in expected:
                cluster.arrived(job)

        self.assertEqual(cluster.server.text(f"/clusters/{CLUSTER}/exclude"), "node[02,05,07]")
        self.assertEqual({job: cluster.server.get(f"/jobs/{job}")["blame"] for job in expected}, expected)
        victim = next(job for job, blame in expected.items() if blame == "system")
        self.assertIn(LOST_MOUNT, cluster.server.get(f"/jobs/{victim}")["blame_reason"])
        days = sorted(cluster.server.get(f"/jobs/{job}")["ended_at"][:10] for job in expected)
        report = cluster.server.text(f"/clusters/{CLUSTER}/reports/{days[0]}..{days[-1]}?format=json")
        totals = json.loads(report or "null")["totals"]
        self.assertEqual([totals[who]["failure_count"] for who in ("system", "users")], [24, 8])
        victims = cluster.server.get("/credits/runs")["items"]
        self.assertEqual(len(victims), 24)

    def test_a_job_is_credited_its_part_of_a_node_that_no_job_has_filled(self) -> None:
        cluster = Cluster(self.enterContext(ExitStack()), accounting=False)
        job = cluster.submit("sleep 5; echo 'CUDA error: uncorrectable ECC error encountered'; exit 1", "-n1")
        held = cluster.arrived(job)["cpus"]

        def is_charged_its_part() -> bool:
            (lost,) = cluster.server.get("/credits")["items"]
            # A node has four CPUs, and so few hours are coarsely rounded.
            return bool(0 < 3 * lost["node_hours"] < lost["cpu_hours"] < 6 * lost["node_hours"])

        self.assertEqual(held, 1)
        until("the node's size", is_charged_its_part)
