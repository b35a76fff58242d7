"""A small program that uses `prefect_server` as the CLI does.

It prints the server's address, then waits for a line of input in the middle of its flow.
"""

import contextvars
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from nightloom.embedded import prefect_server

TASKS = 10

with prefect_server() as server:
    assert "prefect" not in sys.modules
    from prefect import flow, get_run_logger, task
    from prefect.artifacts import create_markdown_artifact

    @task(task_run_name="step {number}")
    def step(number):
        get_run_logger().warning("in step %s", number)

    @flow
    def child():
        for number in range(TASKS):
            step(number)

    @flow(flow_run_name="the whole job")
    def parent(children):
        step("first")
        print(json.dumps(server.environment), flush=True)
        sys.stdin.readline()
        with ThreadPoolExecutor(40) as pool:
            runs = [pool.submit(contextvars.copy_context().run, child) for _ in range(children)]
        create_markdown_artifact(f"{len([run.result() for run in runs])} children")
        step("last")

    server.wait_until_ready()
    parent(int(sys.argv[1]))
