"""A site whose slurm.conf knows nothing of rapsheet. It passes every case of a site with the epilog."""

import re

import test_slurm
from machine import stop, until
from test_slurm import CRASH


class OnALoginNode(test_slurm.WithAccounting):
    epilog = False

    def restart_collector(self, *options: str) -> None:
        stop(self.cluster.collector)
        self.cluster.start_collector(*options)

    def set_min_job_age(self, seconds: int) -> None:
        config = self.cluster.lab / "slurm.conf"
        before = config.read_text()
        self.addCleanup(self.cluster.slurm, "scontrol", "reconfigure")
        self.addCleanup(config.write_text, before)
        config.write_text(f"{before}MinJobAge={seconds}\n")
        self.cluster.slurm("scontrol", "reconfigure")

    def test_a_job_arrives_without_waiting_for_a_sweep(self) -> None:
        self.assertRegex(self.cluster.slurm("scontrol", "show", "config"), r"EpilogSlurmctld += \(null\)")
        self.addCleanup(self.restart_collector)
        stop(self.cluster.collector)
        (swept := self.cluster.spool / "last-sweep").unlink()
        self.cluster.start_collector("--sweep-interval=1h")
        until("the only sweep", swept.exists)
        job_id = self.cluster.submit(CRASH, "-w", "node01", "-o", "polled-%j.log")
        self.check(job_id, "FAILED", "application", ["node01"])
        self.check_log(job_id, f"polled-{job_id}.log")

    def test_a_stop_that_outlasts_the_controllers_memory_loses_and_doubles_nothing(self) -> None:
        cluster = self.cluster
        self.addCleanup(self.restart_collector)
        self.restart_collector("--log-level=info,rapsheet_agent=debug")
        before = cluster.submit(CRASH, "-w", "node01")
        cluster.arrived(before)
        script = f"until [ -e go ]; do sleep 1; done; {CRASH}"
        across = cluster.submit(script, "-w", "node01", "-o", "across-%j.log")
        until("its path", lambda: f'"{across}":' in (cluster.spool / "paths.json").read_text())
        cluster.collector.kill()
        cluster.collector.wait()

        self.set_min_job_age(2)
        (cluster.home() / "go").touch()
        within = cluster.submit(CRASH, "-w", "node01")
        until(
            "Slurm to forget them",
            lambda: not {across, within} & set(cluster.slurm("squeue", "-h", "-tall", "-o%i").split()),
        )
        cluster.start_collector("--log-level=info,rapsheet_agent=debug")
        logs = {before: "slurm-{}.out", across: "across-{}.log", within: "slurm-{}.out"}
        for job_id, name in logs.items():
            self.assertEqual(self.check(job_id, "FAILED", "application", ["node01"])["log_count"], 1)
            self.check_log(job_id, name.format(job_id))
        # By the time that one more has come, polls and sweeps have listed those again.
        cluster.arrived(cluster.submit("sleep 5", "-w", "node01"))
        sent = re.findall(r"sent job (\d+)", cluster.machine.log("collector"))
        self.assertEqual([sent.count(job_id) for job_id in logs], [1, 1, 1])
