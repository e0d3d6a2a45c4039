"""A PBS hook that sends each job's facts, and a failed job's logs, to rapsheet.

At execjob_epilogue it spools the job and sends it. At exechost_periodic it sends what an outage left.
Its configuration file is a JSON object of RAPSHEET_* variables. docs/data.md has the steps.
"""

import json
import os
import re
import subprocess
import time
from typing import Any, Dict, List, Optional

import pbs

# Under the hook's default alarm of 30 seconds, at which PBS would reject the event.
TIMEOUT_SECONDS = 20
SPOOL = "/var/spool/rapsheet"
SIGNAL_BASE = 256
# PBS's own verdicts are negative. Others than these are plain failures.
STATES = {
    -3: "REQUEUED",
    -11: "REQUEUED",
    -12: "REQUEUED",
    -14: "NODE_FAIL",
    -15: "REQUEUED",
    -16: "REQUEUED",
    -18: "REQUEUED",
    -20: "NODE_FAIL",
    -26: "OUT_OF_MEMORY",
    -27: "OUT_OF_MEMORY",
    -28: "TIMEOUT",
    -29: "TIMEOUT",
    SIGNAL_BASE + 15: "CANCELLED",
}


def hosts(exec_host: str) -> str:
    """Turns `a/0*4+a/1+b/0` into `a,b`."""
    return ",".join(dict.fromkeys(chunk.split("/")[0] for chunk in exec_host.split("+")))


def exit_code(status: int) -> Optional[int]:
    if status < 0:
        return None
    return 128 + status % 128 if status > SIGNAL_BASE else status


def allocated(job: Any, resource: str) -> Optional[int]:
    """Adds up a resource in `(a:ncpus=2)+(b:ncpus=1+c:ngpus=1)`."""
    counts = re.findall(f":{resource}=([0-9]+)", str(job.exec_vnode))
    return sum(map(int, counts)) if counts else None


def account(job: Any) -> Any:
    return job.Account_Name or (job.project if job.project != "_pbs_project_default" else None)


def arguments(job: Any) -> List[str]:
    status = int(job.Exit_status)
    facts = {
        "job-id": job.id,
        "user": job.euser,
        "name": job.Job_Name,
        "partition": job.queue,
        "account": account(job),
        "cpus": allocated(job, "ncpus"),
        "gpus": allocated(job, "ngpus"),
        "nodes": job.exec_host and hosts(str(job.exec_host)),
        "started-at": job.stime and int(job.stime),
        "ended-at": int(time.time()),
        "state": STATES.get(status, "FAILED" if status else "COMPLETED"),
        "exit-code": exit_code(status),
    }
    flags = [f"--{name}={value}" for name, value in facts.items() if value not in (None, "")]
    logs = [path for path in (job.stdout_file(), job.stderr_file()) if path]
    return ["--as-owner", "--only-if-failed", *flags, "--", *logs]


def read_settings() -> Dict[str, str]:
    with open(pbs.hook_config_filename, encoding="utf-8") as config:
        return {"RAPSHEET_SPOOL": SPOOL, **json.load(config)}


def has_waiting(settings: Dict[str, str]) -> bool:
    outbox = os.path.join(settings["RAPSHEET_SPOOL"], "outbox")
    return os.path.isdir(outbox) and bool(os.listdir(outbox))


def upload(settings: Dict[str, str], flags: List[str]) -> None:
    program = settings.pop("program", "/usr/bin/rapsheet")
    finished = subprocess.run(
        [program, "upload", *flags],
        env=settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    if finished.returncode:
        pbs.logmsg(pbs.LOG_WARNING, finished.stderr.decode(errors="replace").strip())


event = pbs.event()
try:
    if event.type == pbs.EXECHOST_PERIODIC:
        if has_waiting(read_settings()):
            upload(read_settings(), ["--only-spooled"])
    elif event.job.in_ms_mom():
        upload(read_settings(), arguments(event.job))
except Exception as error:  # noqa: BLE001 - PBS deletes the job of a hook that raises
    pbs.logmsg(pbs.LOG_WARNING, f"rapsheet: {error}")
event.accept()
