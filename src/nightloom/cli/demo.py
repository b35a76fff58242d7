"""`demo`."""

import os
import sys

from nightloom.cli.options import AsJson, Assignments
from nightloom.config.document import Document
from nightloom.config.loading import parse_assignment
from nightloom.embedded import prefect_server
from nightloom.home import home_folder

KEY_VARIABLE = "NIGHTLOOM_DEMO_KEY"


def demo(*, assignments: Assignments = None, as_json: AsJson = False) -> int:
    """See a whole run on a sample repository, with no key and no network.

    The model's replies and prices are scripted. Flows, tools, git, store and checks are real.
    """
    print("The model and its prices are scripted. Everything else is real.", file=sys.stderr)
    with prefect_server() as server:
        from nightloom.cli.driving import drive_job
        from nightloom.demo.scenario import job_settings, make_sample, scripted_provider

        make_sample(repo := home_folder() / "demo" / "billing")
        with scripted_provider() as provider:
            os.environ[KEY_VARIABLE] = provider.key
            job = Document("the demo", job_settings(repo, provider, KEY_VARIABLE))
            requests = [job, *map(parse_assignment, assignments or [])]
            # The home's config.yml is left out: it may name real models and servers.
            return drive_job(server, Document("no config", {}), requests, as_json=as_json)
