"""A real Slurm cluster, hooked up to rapsheet as docs/data.md says."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from machine import BASE_ENVIRONMENT, Machine, free_port, is_listening, run, stop, until
from server import TOKEN, Server

LAB = os.environ["SLURM_LAB"]


class Cluster:
    def __init__(
        self, cleanup: ExitStack, accounting: bool, *more_settings: str, epilog: bool = True
    ) -> None:
        self.machine = machine = Machine(cleanup)
        self.lab, self.spool = machine.dir / "lab", machine.dir / "spool"
        self.environment = BASE_ENVIRONMENT | {"SLURM_CONF": str(self.lab / "slurm.conf")}
        self.users = [machine.add_user(f"u{number}") for number in range(1, 5)]
        self.user = self.users[0]
        self.server = Server(machine)
        self.https = self.server.behind_https()

        # The bare call of `EpilogSlurmctld=/usr/bin/rapsheet`, but for the spool's place.
        self.epilog = machine.dir / "epilog"
        self.epilog.write_text(f"#!/bin/sh\nRAPSHEET_SPOOL={self.spool} exec {machine.binary}\n")
        self.epilog.chmod(0o755)
        self.hook = ["--epilog-slurmctld", str(self.epilog)] if epilog else []
        self.lab.mkdir()
        cleanup.callback(run, LAB, "down", self.lab)
        if accounting:
            self.up()
            settings = self.start_accounting()
        else:
            settings = [f"SlurmctldLogFile={self.lab}/state/slurmctld.log"]
        # A busy machine misses the lab's short deadlines. A test that needs one to pass brings that about.
        settings += [
            "SlurmdTimeout=600",
            "KillWait=120",
            f"AuthInfo=socket={self.lab}/munge/socket,cred_expire=600",
        ]
        (self.lab / "extra.conf").write_text("\n".join([*settings, *more_settings, ""]))
        self.up()
        self.start_collector()
        until("the collector", (self.spool / "sweep.json").exists)

    def up(self) -> None:
        run(LAB, "up", self.lab, "--nodes", "8", *self.hook)

    def kill_node(self, node: str) -> None:
        """Cuts a node's power, and marks it down as the controller would after `SlurmdTimeout`."""
        run(LAB, "kill-node", self.lab, node)
        self.slurm("scontrol", "update", f"node={node}", "state=down", "reason=Not responding")

    def start_accounting(self) -> list[str]:
        """Starts MariaDB and slurmdbd, and gives the lines for slurm.conf."""
        data, port = self.machine.dir / "mariadb", free_port()
        options = ["--no-defaults", f"--datadir={data}", "--user=mysql", "--innodb-flush-log-at-trx-commit=0"]
        run("mariadb-install-db", *options, "--skip-test-db", env=BASE_ENVIRONMENT)
        # slurmdbd's user must reach the socket.
        shutil.chown(data, group="slurm")
        data.chmod(0o710)
        socket = data / "socket"
        private = [f"--socket={socket}", "--skip-networking", "--skip-grant-tables"]
        self.machine.start("mariadb", "mariadbd", *options, *private)
        until("MariaDB", socket.exists)
        config = self.lab / "slurmdbd.conf"
        config.write_text(
            f"AuthInfo=socket={self.lab}/munge/socket\nDbdHost=localhost\nDbdAddr=127.0.0.1\nDbdPort={port}\n"
            f"SlurmUser=slurm\nPidFile={self.lab}/state/dbd.pid\nStorageType=accounting_storage/mysql\n"
        )
        config.chmod(0o600)
        shutil.chown(config, "slurm")
        self.dbd_variables = self.environment | {"MYSQL_UNIX_PORT": str(socket)}
        self.dbd_port = port
        self.start_slurmdbd()
        return [
            "AccountingStorageType=accounting_storage/slurmdbd",
            "AccountingStorageHost=127.0.0.1",
            f"AccountingStoragePort={port}",
            f"AccountingStoragePass={self.lab}/munge/socket",
        ]

    def start_slurmdbd(self) -> None:
        self.slurmdbd = self.machine.start("slurmdbd", "slurmdbd", "-D", **self.dbd_variables)
        until("slurmdbd", lambda: self.slurmdbd.poll() is not None or is_listening(self.dbd_port))
        assert self.slurmdbd.poll() is None, self.machine.log("slurmdbd")

    def stop_slurmdbd(self) -> None:
        stop(self.slurmdbd)

    def collector_settings(self) -> dict[str, str]:
        own = {
            "RAPSHEET_TOKEN": TOKEN,
            "RAPSHEET_SPOOL": str(self.spool),
            "RAPSHEET_GLOB": "*-%j.err",
            "RAPSHEET_MIN_FREE": "0",
            "RAPSHEET_SETTLE": "1s",
            "RAPSHEET_POLL_INTERVAL": "1s",
            "RAPSHEET_SWEEP_INTERVAL": "3s",
        }
        return self.environment | self.https | own

    def start_collector(self, *options: str) -> None:
        command = [str(self.machine.binary), "collect", *options]
        self.collector = self.machine.start("collector", *command, **self.collector_settings())

    def doctor(self, *options: str, hidden: Path | None = None) -> dict[str, str]:
        """What `rapsheet doctor` says, by check, on a host that does not mount `hidden`."""
        settings = self.machine.dir / "collect.env"
        settings.touch(0o600)
        settings.write_text("".join(f"{name}={value}\n" for name, value in self.collector_settings().items()))
        command = [str(self.machine.binary), "doctor", f"--collect-env={settings}", *options]
        if hidden:
            command = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {hidden}; "$@"', "-", *command]
        said = subprocess.run(command, env=BASE_ENVIRONMENT, capture_output=True, text=True, check=False)
        assert bool(said.returncode) == ("FAIL  " in said.stdout), said
        return {check[6:17].strip(): check for check in re.split(r"\n(?! )", said.stdout.strip())}

    def slurm(self, *command: str) -> str:
        return run(*command, env=self.environment)

    def home(self, user: str | None = None) -> Path:
        return self.machine.dir / (user or self.user)

    def give(self, source: Path, user: str | None = None) -> Path:
        """Copies a file into a user's home."""
        copy = Path(shutil.copy(source, self.home(user)))
        shutil.chown(copy, user or self.user)
        return copy

    def submit(self, script: str, *options: str, user: str | None = None) -> str:
        user = user or self.user
        environment = self.environment | {"HOME": str(self.home(user))}
        as_user = {
            "user": user,
            "group": user,
            "extra_groups": [],
            "cwd": self.home(user),
            "env": environment,
        }
        return run("sbatch", "--parsable", *options, input=f"#!/bin/bash\n{script}\n", **as_user)

    def wait_for_output(self, job: str, text: str) -> None:
        log = self.home() / f"slurm-{job}.out"
        until(f"{text!r} from job {job}", lambda: log.exists() and text in log.read_text())

    def wait_until_ended(self, *jobs: str) -> None:
        until(f"the end of {jobs}", lambda: not self.slurm("squeue", "-h", "-j", ",".join(jobs)))

    def arrived(self, job: str, runs: int = 1) -> Any:
        """The job's newest run, once the collector is done with it."""

        def delivered() -> Any:
            found = self.server.get(f"/jobs/{job}")
            if not found or len(found["runs"]) < runs or not found["ended_at"]:
                return None
            stages = ("incoming", "held", "outbox")
            waiting = any(any((self.spool / stage).glob(f"*-{found['job_id']}")) for stage in stages)
            return None if waiting else self.server.get(f"/jobs/{job}")

        try:
            return until(f"job {job}", delivered)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.machine.log('collector')[-4000:]}") from None
