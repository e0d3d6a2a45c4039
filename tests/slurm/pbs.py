"""Stands in for the module that PBS gives to a hook. The test describes the job in TEST_JOB, if any."""

import json
import os
import sys
from types import SimpleNamespace
from typing import Any

LOG_WARNING = 1
EXECJOB_EPILOGUE, EXECHOST_PERIODIC = 1, 2
hook_config_filename = os.environ["TEST_HOOK_CONFIG"]


def logmsg(_level: int, message: str) -> None:
    print(message)


def accept() -> None:
    print("accepted")
    sys.exit()


def event() -> Any:
    if "TEST_JOB" not in os.environ:
        return SimpleNamespace(type=EXECHOST_PERIODIC, accept=accept)
    attributes = json.loads(os.environ["TEST_JOB"])
    for method in ("in_ms_mom", "stdout_file", "stderr_file"):
        attributes[method] = lambda value=attributes[method]: value
    return SimpleNamespace(type=EXECJOB_EPILOGUE, job=SimpleNamespace(**attributes), accept=accept)
