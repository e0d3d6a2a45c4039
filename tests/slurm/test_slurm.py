"""Real jobs of ordinary users, at a site with accounting and at one without."""

import json
import unittest
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from cluster import Cluster
from machine import stop, until
from server import CLUSTER

CRASH_RANK_2 = """srun bash -c 'echo rank $SLURM_PROCID up; [ $SLURM_PROCID != 2 ] || kill -SEGV $$'"""
CRASH = "srun bash -c 'kill -SEGV $$'"


def origin(job: Any) -> list[str]:
    return [node["name"] for node in job["diagnosis"]["origin"]]


class Site:
    """Holds the shared cases where unittest does not run them by themselves."""

    class Cases(unittest.TestCase):
        accounting: ClassVar[bool]
        epilog: ClassVar[bool] = True
        cluster: ClassVar[Cluster]
        timed_out: ClassVar[str]

        @classmethod
        def setUpClass(cls) -> None:
            cleanup = ExitStack()
            cls.addClassCleanup(cleanup.close)
            cls.cluster = Cluster(cleanup, cls.accounting, epilog=cls.epilog)
            # Slurm's shortest limit is a minute, which passes during other tests.
            cls.timed_out = cls.cluster.submit("echo working; sleep 900", "--time=1", "-w", "node08")

        def check(self, job_id: str, state: str, domain: str, nodes: list[str]) -> Any:
            job = self.cluster.arrived(job_id)
            self.assertEqual((job["state"], job["user"], len(job["runs"])), (state, self.cluster.user, 1))
            self.assertEqual((job["diagnosis"]["cause"]["domain"], origin(job)), (domain, nodes))
            self.assertLessEqual(job["started_at"], job["ended_at"])
            return job

        def check_log(self, job_id: str, name: str) -> None:
            self.assertEqual(self.cluster.server.log(job_id, name), (self.cluster.home() / name).read_text())

        def test_a_segfault_on_one_rank(self) -> None:
            job_id = self.cluster.submit(CRASH_RANK_2, "-w", "node[01-03]", "-N3")
            job = self.check(job_id, "FAILED", "application", ["node03"])
            self.assertEqual((job["exit_code"], job["nodes"], job["task_count"]), (139, "node[01-03]", 3))
            self.assertGreaterEqual(job["cpus"], 3)
            self.check_log(job_id, f"slurm-{job_id}.out")
            if self.accounting:
                step = next(step for step in job["steps"] if step["id"] == "0")
                self.assertEqual((step["nodes"], step["task_count"]), ("node[01-03]", 3))

        def test_an_mpi_abort(self) -> None:
            program = self.cluster.give(Path(__file__).with_name("mpi_abort.py"))
            loopback = "--mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
            job_id = self.cluster.submit(f"mpirun {loopback} python3 {program}", "-w", "node[01-03]", "-N3")
            job = self.cluster.arrived(job_id)
            self.assertEqual((job["state"], job["exit_code"]), ("FAILED", 3))
            self.assertIn("MPI_ABORT was invoked on rank 2", job["diagnosis"]["cause"]["text"])
            self.assertEqual(origin(job), ["node03"])

        def test_the_time_limit(self) -> None:
            self.check(self.timed_out, "TIMEOUT", "limit", [])
            self.check_log(self.timed_out, f"slurm-{self.timed_out}.out")

        def test_a_cancel_with_the_jobs_last_words(self) -> None:
            job_id = self.cluster.submit("trap 'sleep 3; echo saved; exit' TERM; echo up; sleep 900 & wait")
            self.cluster.wait_for_output(job_id, "up")
            self.cluster.slurm("scancel", job_id)
            job = self.check(job_id, "CANCELLED", "cancelled", [])
            who = "root" if self.accounting else None
            self.assertEqual((job["cancelled_by"], job["never_started"]), (who, False))
            self.assertIn("saved", self.cluster.server.log(job_id, f"slurm-{job_id}.out") or "")

        def test_a_job_cancelled_before_it_started(self) -> None:
            job_id = self.cluster.submit("true", "--hold")
            self.cluster.slurm("scancel", job_id)
            job = self.cluster.arrived(job_id)
            self.assertEqual((job["state"], job["no_log_reason"]), ("CANCELLED", "the job never started"))
            self.assertTrue(job["never_started"])

        def test_an_output_file_that_cannot_be_opened(self) -> None:
            job = self.cluster.arrived(self.cluster.submit("true", "-o", "/nonexistent/log", "-w", "node01"))
            self.assertIn("file could not be opened", job["diagnosis"]["cause"]["text"])

        def test_an_array(self) -> None:
            array = self.cluster.submit(f"[ $SLURM_ARRAY_TASK_ID != 2 ] || {CRASH}", "-a1-3", "-w", "node02")
            self.check(f"{array}_2", "FAILED", "application", ["node02"])
            self.check_log(f"{array}_2", f"slurm-{array}_2.out")
            for task in (1, 3):
                job = self.cluster.arrived(f"{array}_{task}")
                self.assertEqual((job["state"], job["diagnosis"]["failed"]), ("COMPLETED", False))

        def test_a_heterogeneous_job(self) -> None:
            script = "srun true : bash -c 'kill -SEGV $$'"
            leader = self.cluster.submit(script, "-w", "node01", ":", "-w", "node04")
            self.assertEqual(origin(self.cluster.arrived(f"{leader}+0")), ["node04"])
            self.check_log(leader, f"slurm-{leader}.out")
            self.assertIn("first component", self.cluster.arrived(f"{leader}+1")["no_log_reason"])

        def test_a_crash_inside_a_completed_job(self) -> None:
            job_id = self.cluster.submit(f"{CRASH_RANK_2}; exit 0", "-w", "node[02-04]", "-N3")
            self.check(job_id, "COMPLETED", "application", ["node04"])

        def test_a_success_sends_no_log(self) -> None:
            job_id = self.cluster.submit("srun echo fine", "-w", "node[01-02]", "-N2", "-J", "fine")
            job = self.cluster.arrived(job_id)
            self.assertEqual((job["state"], job["name"], job["nodes"]), ("COMPLETED", "fine", "node[01-02]"))
            self.assertFalse(job["diagnosis"]["failed"])
            self.assertIsNone(self.cluster.server.log(job_id, f"slurm-{job_id}.out"))

        def test_patterns_split_streams_globs_and_an_odd_name(self) -> None:
            name = "a|b State=OK $(id)"
            script = "echo out; echo err >&2; echo other >solver-$SLURM_JOB_ID.err; exit 1"
            streams = ["-o", "%x-%N-%u-%6j-%%.%s.%2t", "-e", "%A_%a.%J.%n"]
            job_id = self.cluster.submit(script, "-J", name, "-w", "node03", *streams)
            self.assertEqual(self.cluster.arrived(job_id)["name"], name)
            self.check_log(job_id, f"{name}-node03-{self.cluster.user}-{job_id:0>6}-%.batch.00")
            self.check_log(job_id, f"{job_id}_4294967294.{job_id}.0")
            self.check_log(job_id, f"solver-{job_id}.err")

        def test_only_the_owners_regular_files_are_read(self) -> None:
            secrets = self.cluster.machine.dir / "secrets"
            secrets.mkdir(mode=0o700)
            (secrets / "own").write_text("secret\n")
            swaps = {
                f"ln -sf {secrets}/own out/own": "is a symbolic link",
                f"rm -r out; ln -s {secrets} out": "Permission denied",
                "rm out/own; mkfifo out/own": "is not a regular file",
            }
            for number, (swap, reason) in enumerate(swaps.items()):
                folder = self.cluster.home() / f"swap{number}"
                self.cluster.wait_until_ended(self.cluster.submit(f"mkdir -p {folder}/out"))
                job_id = self.cluster.submit(f"{swap}; exit 1", "-D", str(folder), "-o", "out/own")
                self.assertIn(reason, self.cluster.arrived(job_id)["no_log_reason"])
                self.assertIsNone(self.cluster.server.log(job_id, "own"))

        def test_a_killed_batch_host_with_requeue(self) -> None:
            script = 'echo "attempt ${SLURM_RESTART_COUNT:-0}"; [ "$SLURM_RESTART_COUNT" ] || srun sleep 900'
            job_id = self.cluster.submit(script, "--requeue", "-N2", "-x", "node[01-04,08]")
            self.cluster.wait_for_output(job_id, "attempt 0")
            dead = self.cluster.slurm("squeue", "-h", "-j", job_id, "-o", "%B")
            self.cluster.kill_node(dead)
            self.addCleanup(self.cluster.up)

            self.cluster.arrived(job_id)
            until("the requeue", lambda: self.cluster.slurm("squeue", "-h", "-j", job_id, "-o", "%t") == "PD")
            self.cluster.slurm("scontrol", "update", f"job={job_id}", "starttime=now+2")
            second = self.cluster.arrived(job_id, runs=2)
            self.assertEqual((second["state"], len(second["runs"])), ("COMPLETED", 2))
            run_id = next(run["run_id"] for run in second["runs"] if run["run_id"] != second["run_id"])
            first = self.cluster.server.get(f"/jobs/{job_id}?run={run_id}")
            self.assertEqual((first["state"], origin(first)), ("NODE_FAIL", [dead]))
            self.assertIn("attempt 0", self.cluster.server.log(job_id, f"slurm-{job_id}.out", run_id) or "")

        def test_a_drain_and_a_return(self) -> None:
            def events() -> list[tuple[str, str, str | None]]:
                items = (self.cluster.server.get("/nodes/node04/events") or {"items": []})["items"]
                return sorted((event["kind"], event["note"], event["done_by"]) for event in items)

            self.cluster.slurm("scontrol", "update", "node=node04", "state=drain", "reason=DIMM B2 | case 7")
            until("the drain", events)
            self.cluster.slurm("scontrol", "update", "node=node04", "state=resume")
            until("the return", lambda: len(events()) > 1)
            self.assertEqual(events(), [("drained", "DIMM B2 | case 7", "root"), ("returned", "", None)])

        def test_the_sweep_finds_what_the_epilog_could_not_note(self) -> None:
            incoming = self.cluster.spool / "incoming"
            incoming.chmod(0o500)
            self.addCleanup(incoming.chmod, 0o700)
            job_id = self.cluster.submit(CRASH, "-w", "node01")
            self.check(job_id, "FAILED", "application", ["node01"])
            self.check_log(job_id, f"slurm-{job_id}.out")

        def test_the_sweep_gives_a_heterogeneous_job_all_its_nodes(self) -> None:
            incoming = self.cluster.spool / "incoming"
            incoming.chmod(0o500)
            self.addCleanup(incoming.chmod, 0o700)
            script = "srun true : bash -c 'kill -SEGV $$'"
            job = self.cluster.arrived(self.cluster.submit(script, "-w", "node01", ":", "-w", "node04"))
            self.assertEqual((job["nodes"], origin(job)), ("node[01,04]", ["node04"]))

        def test_an_outage_of_the_server_costs_nothing(self) -> None:
            cluster = self.cluster
            cluster.server.stop()
            try:
                # Each takes the whole node, so it starts only if the one before let go of it.
                jobs = [cluster.submit(CRASH, "--exclusive", "-w", "node02") for _ in range(3)]
                cluster.wait_until_ended(*jobs)
                self.assertEqual(cluster.slurm("sinfo", "-h", "--states=drain", "-o", "%N"), "")
                until("parcels", lambda: all(any(cluster.spool.glob(f"outbox/*-{job}")) for job in jobs))
                cluster.collector.kill()
                cluster.collector.wait()
                jobs.append(cluster.submit(CRASH, "-w", "node02"))
                cluster.wait_until_ended(jobs[-1])
                cluster.start_collector()
            finally:
                cluster.server.start()
            for job_id in jobs:
                self.check(job_id, "FAILED", "application", ["node02"])
                self.check_log(job_id, f"slurm-{job_id}.out")

        def test_the_doctor_passes_this_site_and_fails_a_host_without_its_logs(self) -> None:
            cluster = self.cluster
            job_id = cluster.submit(CRASH, "-w", "node01")
            cluster.arrived(job_id)
            said = cluster.doctor()
            for name in ("Slurm", "server", "clocks", "collector", "epilog", "logs", "spool", "last upload"):
                self.assertRegex(said[name], "^ok")
            self.assertIn("controller", said["clocks"])
            self.assertIn("told of a job" if self.epilog else "None is needed", said["epilog"])
            self.assertIn(f"as {cluster.user}", said["logs"])
            self.assertRegex(
                cluster.doctor(hidden=cluster.home())["logs"], "(?s)^FAIL.*not exist.*login node"
            )
            if self.epilog:
                self.assertRegex(cluster.doctor("--spool=/nonexistent")["epilog"], "^FAIL.*cannot write")
                self.addCleanup(cluster.epilog.chmod, 0o755)
                cluster.epilog.chmod(0o644)
                self.assertRegex(cluster.doctor()["epilog"], "^FAIL.*no program")

        def test_an_upload_from_a_trap_is_the_same_run(self) -> None:
            cluster = self.cluster
            wanted = {"name": "trap", "role": "upload", "cluster": CLUSTER, "user": cluster.user}
            token = json.loads(cluster.server.text("/tokens", wanted) or "")["token"]
            settings = " ".join(f"{name}={value}" for name, value in cluster.https.items())
            trap = f"trap '{cluster.machine.binary} upload --only-if-failed --exit-code $?' EXIT"
            trap += "\ntrap 'exit 143' TERM"
            job_id = cluster.submit(
                f"export RAPSHEET_TOKEN={token} {settings}\n{trap}\n{CRASH}", "-w", "node01"
            )
            cluster.wait_until_ended(job_id)
            # The trap's own report reaches the server only with the collector's later copy.
            name = f"slurm-{job_id}.out"
            until("the collector's copy", lambda: f"sent {name}" in (cluster.server.log(job_id, name) or ""))
            self.check(job_id, "FAILED", "application", ["node01"])


class WithoutAccounting(Site.Cases):
    accounting = False

    @unittest.skipUnless(Path("/dev/fuse").exists(), "a mount that hangs needs FUSE")
    def test_a_hung_mount_holds_up_no_other_job(self) -> None:
        cluster = self.cluster
        folder = cluster.home() / "scratch"
        cluster.wait_until_ended(cluster.submit(f"mkdir {folder}"))
        stuck = cluster.submit("echo up >~/slurm-$SLURM_JOB_ID.out; sleep 900", "-o", f"{folder}/log")
        cluster.wait_for_output(stuck, "up")
        cluster.machine.hang(folder)
        cluster.slurm("scancel", stuck)
        until("its reader", lambda: any(cluster.spool.glob(f"scratch/*-{stuck}")))
        self.check(cluster.submit(CRASH, "-w", "node01"), "FAILED", "application", ["node01"])
        self.assertIsNone(cluster.server.get(f"/jobs/{stuck}"))
        self.assertEqual(cluster.arrived(stuck)["no_log_reason"], "the file system did not answer for 30s")


class WithAccounting(Site.Cases):
    accounting = True

    def test_a_dead_node_is_named_after_it_is_back(self) -> None:
        cluster = self.cluster
        job_id = cluster.submit("echo up; sleep 900", "--no-requeue", "-N2", "-w", "node[01-02]")
        cluster.wait_for_output(job_id, "up")
        stop(cluster.collector)
        try:
            cluster.kill_node("node01")
            cluster.wait_until_ended(job_id)
        finally:
            cluster.up()
            cluster.start_collector()
        self.assertEqual(self.check(job_id, "NODE_FAIL", "node", ["node01"])["failed_node"], "node01")

    def test_logs_are_taken_while_the_accounting_database_is_down(self) -> None:
        cluster = self.cluster
        cluster.stop_slurmdbd()
        try:
            job_id = cluster.submit(CRASH_RANK_2, "-w", "node[01-03]", "-N3")
            until("the parcel", lambda: any(cluster.spool.glob(f"held/*-{job_id}")))
            (cluster.home() / f"slurm-{job_id}.out").unlink()
            self.assertRegex(cluster.doctor()["Slurm"], "(?s)^FAIL.*Start slurmdbd")
        finally:
            cluster.start_slurmdbd()
        job = self.check(job_id, "FAILED", "application", ["node03"])
        self.assertIn("batch", [step["id"] for step in job["steps"]])
