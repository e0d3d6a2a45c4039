"""Two users ask why their jobs ended, with nothing but the site's client.env and a real munged."""

import json
import pwd
import re
import subprocess
import time
import unittest
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from cluster import Cluster
from machine import BASE_ENVIRONMENT, free_port, is_listening, run, until
from server import CLUSTER

TYPO = "if true; then echo; done"


class Why(unittest.TestCase):
    cluster: ClassVar[Cluster]
    alice: ClassVar[str]
    bob: ClassVar[str]
    socket: ClassVar[Path]
    url: ClassVar[str]
    typo: ClassVar[str]

    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = cluster = Cluster(cls.enterClassContext(ExitStack()), accounting=False)
        cls.alice, cls.bob = cluster.users[:2]
        cls.socket = cluster.lab / "munge" / "socket"
        cls.url = cls.serve("asked", cls.socket)
        settings = cluster.machine.dir / "client.env"
        settings.write_text(
            f"RAPSHEET_SERVER={cls.url}\nRAPSHEET_CLUSTER={CLUSTER}\nRAPSHEET_MUNGE_SOCKET={cls.socket}\n"
        )
        settings.chmod(0o644)
        cls.typo = cluster.submit(TYPO, user=cls.alice)
        cluster.arrived(cls.typo)

    @classmethod
    def serve(cls, name: str, socket: Path, *options: str) -> str:
        """Starts one more server on the lab's database, which takes MUNGE credentials."""
        machine, port = cls.cluster.machine, free_port()
        command = [str(machine.binary), "serve", f"--listen=127.0.0.1:{port}", f"--munge-clusters={CLUSTER}"]
        [database] = until("Postgres", lambda: re.findall(r"database_url=(\S+)", machine.log("server")))
        server = machine.start(name, *command, f"--munge-socket={socket}", *options, DATABASE_URL=database)
        until(name, lambda: server.poll() is not None or is_listening(port))
        assert server.poll() is None, machine.log(name)
        return f"http://127.0.0.1:{port}"

    def start_munged(self, name: str, key: bytes) -> Path:
        """Starts the munged of another host, and gives its socket."""
        folder = self.cluster.machine.dir / name
        folder.mkdir(0o755)
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(key)
        files = [f"--{file}-file={folder}/{file}" for file in ("key", "pid", "seed")]
        self.cluster.machine.start(
            name, "munged", "--foreground", "--force", f"--socket={folder}/socket", *files
        )
        until(name, (folder / "socket").exists)
        return folder / "socket"

    def as_user(self, user: str, *command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        machine = self.cluster.machine
        variables |= {"RAPSHEET_CLIENT_ENV": str(machine.dir / "client.env")}
        variables |= {"PATH": f"{machine.dir}:{BASE_ENVIRONMENT['PATH']}"}
        return subprocess.run(
            command,
            user=user,
            group=user,
            extra_groups=[],
            cwd=self.cluster.home(user),
            env=self.cluster.environment | variables,
            capture_output=True,
            text=True,
            check=False,
        )

    def why(self, user: str, *arguments: str, **variables: str) -> tuple[int, str]:
        done = self.as_user(user, self.cluster.machine.binary, "why", *arguments, **variables)
        return done.returncode, done.stdout + done.stderr

    def credential(self, *options: str, socket: Path | None = None, **changes: Any) -> str:
        """One of alice's, as the client makes it but for the changes."""
        payload = {"service": "rapsheet", "server": self.url, "cluster": CLUSTER, "user": self.alice}
        text = json.dumps(payload | {"nonce": uuid.uuid4().hex} | changes)
        done = self.as_user(
            self.alice, "munge", f"--socket={socket or self.socket}", "--string", text, *options
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip()

    def present(self, credential: str, url: str | None = None, path: str | None = None) -> tuple[int, str]:
        path = path or f"/clusters/{CLUSTER}/jobs/{self.typo}"
        headers = {"Authorization": f"Munge {credential}"}
        request = urllib.request.Request(f"{url or self.url}/api/v1{path}", headers=headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def assert_answer(self, answer: tuple[int, str], status: int, words: str) -> None:
        self.assertEqual(answer[0], status, answer[1])
        self.assertIn(words, answer[1])

    def test_each_user_is_told_of_their_own_jobs_alone(self) -> None:
        self.assert_answer(self.why(self.alice, self.typo), 11, "unexpected token")
        self.assert_answer(self.why(self.bob, self.typo), 12, "has not arrived yet")
        self.assert_answer(
            self.why(self.bob, self.typo, USER=self.alice, LOGNAME=self.alice), 12, "not arrived"
        )
        passed = self.cluster.submit("true", user=self.bob)
        self.assert_answer(self.why(self.bob, passed, "--wait=150s"), 0, "did not fail")
        self.assert_answer(self.why(self.bob), 12, f"No failed job of {self.bob}")

    def test_a_workflow_resubmits_what_the_machine_killed(self) -> None:
        cluster, user = self.cluster, self.cluster.users[2]
        job = cluster.submit("echo started; sleep 600", "-w", "node08", "--no-requeue", user=user)
        log = cluster.home(user) / f"slurm-{job}.out"
        until("the job's start", lambda: log.exists() and "started" in log.read_text())
        self.assert_answer(self.why(user, job), 12, "has not arrived yet")
        cluster.kill_node("node08")
        script = f"""
            rapsheet why --wait 150s {job} >&2
            [ $? = 10 ] && nodes=$(rapsheet exclude) && sbatch --parsable --exclude="$nodes" --wrap true"""
        done = self.as_user(user, "sh", "-c", script)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("It was our machine", done.stderr)
        self.assertEqual(self.why(user, done.stdout.strip(), "--wait=150s")[0], 0)
        last = json.loads(self.why(user, "--json")[1])
        self.assertEqual([last["job_id"], last["blame"]], [job, "system"])

    def test_the_ids_that_sbatch_prints_for_arrays_and_components_cover_the_whole(self) -> None:
        cluster, user = self.cluster, self.cluster.users[3]
        array = cluster.submit('[ "$SLURM_ARRAY_TASK_ID" != 1 ] || no-such-solver', "--array=1-3", user=user)
        parts = cluster.submit(f"#SBATCH -n1\n#SBATCH hetjob\n#SBATCH -n1\n{TYPO}", user=user)
        for job in (f"{array}_1", f"{array}_2", f"{array}_3", f"{parts}+0", f"{parts}+1"):
            cluster.arrived(job)
        self.assert_answer(self.why(user, array), 11, f"Because of the job: {array}_1")
        self.assertEqual(self.why(user, f"{array}_3")[0], 0)
        self.assert_answer(self.why(user, parts), 11, "Of the 2 components")

    def test_a_credential_works_once_on_all_servers(self) -> None:
        twin = self.start_munged("twin", (self.cluster.lab / "munge" / "key").read_bytes())
        second = self.serve("second", twin, f"--munge-urls={self.url}")
        self.assert_answer(self.present(self.credential(), second), 200, self.alice)
        credential = self.credential()
        self.assert_answer(self.present(credential), 200, self.alice)
        self.assert_answer(self.present(credential), 401, "used before")
        # Its munged has not seen it, and reads past a blank.
        respelled = f"{credential[:20]} {credential[20:]}"
        self.assert_answer(self.present(respelled, second), 401, "used before")

    def test_an_expired_credential_is_refused(self) -> None:
        credential = self.credential("--ttl=1")
        time.sleep(3)
        self.assert_answer(self.present(credential), 401, "has expired")

    def test_a_foreign_credential_is_refused(self) -> None:
        foreign = self.start_munged("foreign", uuid.uuid4().hex.encode() * 4)
        self.assert_answer(self.present(self.credential(socket=foreign)), 401, "this cluster's key")
        self.assert_answer(self.why(self.alice, self.typo, RAPSHEET_MUNGE_SOCKET=str(foreign)), 1, "key")
        bare = self.as_user(self.alice, "munge", f"--socket={self.socket}", "--no-input").stdout.strip()
        for credential, words in [
            (bare, "another service"),
            (self.credential(service="portal"), "another service"),
            (self.credential(f"--restrict-uid={self.bob}"), "another service"),
            (self.credential(server="https://rapsheet.example.org"), "made for https://rapsheet.example.org"),
            (self.credential(cluster="other"), "for the cluster other"),
            (self.credential(user=self.bob), "another name"),
            (self.credential()[:60] + ":", "damaged"),
            ("x", "damaged"),
            ("x" * 5000, "too long"),
        ]:
            self.assert_answer(self.present(credential), 401, words)

    def test_a_credential_gives_no_more_than_the_role_owner_on_its_cluster(self) -> None:
        self.cluster.server.text("/jobs", {"cluster": "other", "job_id": "1", "user": self.alice})
        for path in ("/clusters/other/jobs/1", f"/clusters/{CLUSTER}/offenders", "/signatures"):
            self.assertEqual(self.present(self.credential(), path=path)[0], 403, path)
        jobs = json.loads(self.present(self.credential(), path="/jobs")[1])["items"]
        self.assertEqual([job["job_id"] for job in jobs], [self.typo])

    def test_a_server_that_does_not_know_the_users_is_given_their_list(self) -> None:
        users = self.cluster.machine.dir / "users"
        users.write_text(f"{self.alice}:x:{pwd.getpwnam(self.bob).pw_uid}:100::/:/bin/sh\n")
        url = self.serve("apart", self.socket, f"--munge-users={users}")
        apart = [self.typo, f"--server={url}", f"--cluster={CLUSTER}", f"--munge-socket={self.socket}"]
        self.assert_answer(self.why(self.alice, *apart), 1, "knows no user with the uid")
        self.assert_answer(self.why(self.bob, *apart), 1, "another name for the uid")
        users.write_text(run("getent", "passwd"))
        self.assert_answer(self.why(self.alice, *apart), 11, "unexpected token")

    def test_a_munged_that_is_down_lets_nobody_in(self) -> None:
        nowhere = self.cluster.machine.dir / "no-socket"
        url = self.serve("deaf", nowhere, f"--munge-urls={self.url}")
        self.assert_answer(self.present(self.credential(), url), 401, "cannot check MUNGE credentials now")
        self.assertIn("no-socket", self.cluster.machine.log("deaf"))
        self.assert_answer(self.why(self.alice, RAPSHEET_MUNGE_SOCKET=str(nowhere)), 1, "no-socket")
