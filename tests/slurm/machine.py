"""Scratch directories, users and daemons that last as long as an ExitStack."""

import atexit
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
REPOSITORY = Path(__file__).resolve().parents[2]
BASE_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}

# A run that is told to end still stops its daemons and removes its users.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def run(*command: str | Path, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command} failed: {done.stdout}{done.stderr}"
    return str(done.stdout).strip()


def until(what: str, probe: Callable[[], T | None], seconds: int = 150) -> T:
    """Gives the probe's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return value


def free_port() -> int:
    """One below those that the kernel hands out, so that no connection takes it while its daemon is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := random.randrange(10000, 20000)))
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Machine:
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        atexit.register(cleanup.close)
        self.dir = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rapsheet-")))
        self.dir.chmod(0o755)
        # A copy, where every user can reach it.
        self.binary = Path(shutil.copy(os.environ["RAPSHEET_BINARY"], self.dir / "rapsheet"))

    def add_user(self, short_name: str) -> str:
        """An ordinary user with a private home."""
        name = f"{short_name}-{os.getpid()}"
        run("useradd", "--create-home", "--base-dir", self.dir, name, env=BASE_ENVIRONMENT)
        self.cleanup.callback(run, "userdel", "--force", name, env=BASE_ENVIRONMENT)
        (self.dir / name).chmod(0o700)
        return name

    def hang(self, folder: Path) -> None:
        """Mounts a file system whose server never answers."""
        device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
        run("mount", "--internal-only", "-t", "fuse", "-o", options, "silent", folder, pass_fds=[device])
        self.cleanup.callback(run, "umount", "--lazy", "--no-canonicalize", folder)
        self.cleanup.callback(os.close, device)

    def start(self, name: str, *command: str | Path, **variables: str) -> subprocess.Popen[bytes]:
        with open(self.dir / f"{name}.log", "ab") as log:
            daemon = subprocess.Popen(command, env=BASE_ENVIRONMENT | variables, stdout=log, stderr=log)
        self.cleanup.callback(stop, daemon)
        return daemon

    def log(self, name: str) -> str:
        return (self.dir / f"{name}.log").read_text(errors="replace")


def stop(daemon: subprocess.Popen[bytes]) -> None:
    daemon.terminate()
    try:
        daemon.wait(30)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()
