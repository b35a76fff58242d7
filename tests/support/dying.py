"""Runs commands that are killed at a chosen store write.

Reads one JSON request a line. Each runs in a fork, which saves importing everything again.
"""

import itertools
import json
import os
import signal
import sys

import nightloom.flows.session  # noqa: F401
from nightloom.cli.main import invoke
from nightloom.store.folder import FolderStore
from nightloom.store.s3 import S3Store


def die_at(fatal_write, after):
    writes = itertools.count(1)

    def dying(write):
        def wrapper(*arguments):
            is_fatal = next(writes) == fatal_write
            result = None if is_fatal and not after else write(*arguments)
            if is_fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return wrapper

    for store in (FolderStore, S3Store):
        store.create, store.write = dying(store.create), dying(store.write)


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if (child := os.fork()) == 0:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
            die_at(request["write"], request["after"])
            os._exit(invoke(request["arguments"]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
