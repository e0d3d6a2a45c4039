"""The PBS hook on its documented inputs, and the shell recipes of the manual as they are printed."""

import json
import re
import shutil
import subprocess
import sys
import unittest
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from machine import BASE_ENVIRONMENT, REPOSITORY, Machine, run
from server import CLUSTER, TOKEN, Server

CRASH = "n2.example.org: rank 5 died from signal 11\n"


class Recipes(unittest.TestCase):
    machine: ClassVar[Machine]
    server: ClassVar[Server]
    user: ClassVar[str]
    client: ClassVar[dict[str, str]]

    @classmethod
    def setUpClass(cls) -> None:
        cls.machine = Machine(cls.enterClassContext(ExitStack()))
        cls.server, cls.user = Server(cls.machine), cls.machine.add_user("u1")
        cls.client = {"RAPSHEET_SERVER": cls.server.url, "RAPSHEET_CLUSTER": CLUSTER, "RAPSHEET_TOKEN": TOKEN}

    def run_pbs_hook(self, job_id: str, settings: dict[str, str] | None = None, **attributes: Any) -> str:
        log = self.machine.dir / "job.OU"
        log.write_text(CRASH if attributes.get("Exit_status") else "fine\n")
        shutil.chown(log, self.user)
        job = {
            "id": job_id,
            "euser": self.user,
            "Job_Name": "--help",
            "queue": "workq",
            "exec_host": "n1/0*2+n1/1*2+n2/0*4",
            "exec_vnode": "(n1:ncpus=2:ngpus=1)+(n1:ncpus=2)+(n2[0]:ncpus=2:ngpus=2+n2[1]:ncpus=2:mem=1gb)",
            "Account_Name": None,
            "project": "_pbs_project_default",
            "stime": 1772445600,
            "Exit_status": 0,
            "in_ms_mom": True,
            "stdout_file": str(log),
            "stderr_file": str(log),
        }
        return self.run_pbs_event(settings, TEST_JOB=json.dumps(job | attributes))

    def run_pbs_event(self, settings: dict[str, str] | None = None, **variables: str) -> str:
        config = self.machine.dir / "hook.json"
        own = {"program": str(self.machine.binary), "RAPSHEET_SPOOL": str(self.machine.dir / "spool")}
        config.write_text(json.dumps(self.client | own | (settings or {})))
        variables["TEST_HOOK_CONFIG"] = str(config)
        hook = REPOSITORY / "deploy/pbs/rapsheet_hook.py"
        output = run(sys.executable, "-B", hook, env=variables | {"PYTHONPATH": str(Path(__file__).parent)})
        self.assertTrue(output.endswith("accepted"), output)
        return output

    def run_recipe(self, marker: str, **variables: str) -> None:
        blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/data.md").read_text(), re.DOTALL)
        [recipe] = [block for block in blocks if marker in block]
        run("bash", "-ec", recipe, env=BASE_ENVIRONMENT | self.client | variables, cwd=self.machine.dir)

    def test_pbs_exit_statuses(self) -> None:
        outcomes = [
            (0, "COMPLETED", 0),
            (267, "FAILED", 139),
            (-29, "TIMEOUT", None),
            (-14, "NODE_FAIL", None),
        ]
        for index, (status, state, code) in enumerate(outcomes):
            self.assertEqual(
                self.run_pbs_hook(f"12[{index}].pbs.example.org", Exit_status=status), "accepted"
            )
            job = self.server.get(f"/jobs/12_{index}")
            self.assertEqual((job["state"], job.get("exit_code"), job["node_count"]), (state, code, 2))
            self.assertEqual((job["name"], job["started_at"]), ("--help", "2026-03-02T10:00:00Z"))
            self.assertEqual(self.server.log(f"12_{index}", "job.OU"), CRASH if status else None)

    def test_a_pbs_job_has_its_account_and_resources(self) -> None:
        for number, (name, project, account) in enumerate(
            [("chem", "p1", "chem"), (None, "p1", "p1"), (None, "_pbs_project_default", None)], 20
        ):
            self.run_pbs_hook(f"{number}.pbs", Account_Name=name, project=project)
            job = self.server.get(f"/jobs/{number}")
            self.assertEqual((job["account"], job["cpus"], job["gpus"]), (account, 8, 3))

    def test_the_periodic_pbs_event_sends_what_an_outage_left(self) -> None:
        self.server.stop()
        try:
            for job_id in ("30.pbs", "31.pbs"):
                self.assertIn("jobs wait in", self.run_pbs_hook(job_id, Exit_status=1))
            self.assertIn("jobs wait in", self.run_pbs_event())
        finally:
            self.server.start()
        (self.machine.dir / "job.OU").unlink()
        self.assertEqual(self.run_pbs_event(), "accepted")
        for job_id in ("30", "31"):
            self.assertEqual(len(self.server.get(f"/jobs/{job_id}")["runs"]), 1)
            self.assertEqual(self.server.log(job_id, "job.OU"), CRASH)

    def test_only_the_primary_pbs_node_uploads(self) -> None:
        self.run_pbs_hook("13.pbs", in_ms_mom=False)
        self.assertIsNone(self.server.get("/jobs/13"))

    def test_the_pbs_hook_reads_no_file_of_another_user(self) -> None:
        self.run_pbs_hook(
            "14.pbs", Exit_status=1, stdout_file=str(self.machine.dir / "hook.json"), stderr_file=None
        )
        self.assertIn("belongs to another user", self.server.get("/jobs/14")["no_log_reason"])

    def test_the_pbs_hook_accepts_whatever_goes_wrong(self) -> None:
        self.assertIn("401", self.run_pbs_hook("15.pbs", {"RAPSHEET_TOKEN": "wrong"}))
        self.assertIn("No such file", self.run_pbs_hook("15.pbs", {"program": "/nonexistent"}))

    def test_an_unknown_ca_is_named_as_the_cause(self) -> None:
        variables = self.client | {"RAPSHEET_SERVER": self.server.behind_https()["RAPSHEET_SERVER"]}
        command = [str(self.machine.binary), "upload", "--job-id=16"]
        failed = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        self.assertIn("--ca-file", failed.stderr)

    def test_the_curl_upload(self) -> None:
        (self.machine.dir / "slurm-1234.out").write_text(CRASH)
        token = self.machine.dir / "curl-token"
        token.write_text(self.client["RAPSHEET_TOKEN"] + "\n")
        self.run_recipe("--upload-file", RAPSHEET_TOKEN_FILE=str(token))
        self.assertEqual(self.server.log("1234", "slurm-1234.out"), CRASH)

    def test_the_health_checks_fault(self) -> None:
        self.run_recipe("/events", HOSTNAME="n7")
        [event] = self.server.get("/nodes/n7/events")["items"]
        self.assertEqual(event["kind"], "fault")
