"""The `nightloom` command. Each subcommand is imported only when it runs, so help is quick."""

import gc
import sys
import threading
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from typing import Literal

from cyclopts import App, CycloptsError, Group, Parameter

from nightloom.cli.streams import outlive_readers
from nightloom.errors import BadInput, Cancelled, NightloomError

STARTING_SECONDS = 3
COMMANDS = {
    "Work": {
        "run": ("run:run", "Do a task, and leave a patch that its checks accept."),
        "resume": ("run:resume", "Carry on a session, on this or any other machine."),
        "fix": ("fix:fix", "Repair a pull request whose CI failed."),
        "demo": ("demo:demo", "See a whole run, with a scripted model: no key, no network."),
    },
    "Fleets": {
        "plan": ("fleet:plan", "Say what a job would do in each repository, with no model call."),
        "retry": ("fleet:retry", "Take up the repositories of a run that failed."),
        "publish": ("fleet:publish", "Open pull requests for the accepted patches of a run."),
        "stop": ("fleet:stop", "Stop all of a run."),
        "deploy": ("deploy:deploy", "Put a job and its schedule on a Prefect server."),
        "trigger": ("trigger:trigger", "Start a deployed job now."),
    },
    "Look": {
        "list": ("sessions:list_sessions", "List the latest sessions."),
        "show": ("show:show", "Print a session's transcript."),
        "report": ("report:report", "Write a session or a run as one HTML page."),
        "diff": ("sessions:diff", "Print a session's patch."),
        "checkout": ("sessions:checkout", "Write a session's files, as of any turn, to a folder."),
        "dashboard": ("dashboard:dashboard", "Serve Prefect's UI over the runs made here."),
        "debug": ("debug:app", "Print what a provider really sent."),
    },
    "Set up": {
        "doctor": ("doctor:doctor", "Try the model, store, Prefect, sandbox, forge and memory."),
        "init": ("authoring:init", "Write a commented job file to start from."),
        "import": ("importing:import_file", "Take over settings or a session from oh-my-pi."),
        "schema": ("authoring:schema", "Print the JSON Schema of a job file."),
        "completion": ("main:completion", "Print a completion script for bash, zsh or fish."),
    },
    "Keep": {
        "compact": ("compact:compact", "Compact a session's context now."),
        "memory": ("memory:app", "See, rebuild, clear or switch what runs remember."),
        "gc": ("gc:gc", "Delete old sessions."),
    },
}


def build_app() -> App:
    app = App(
        name="nightloom",
        help="A batch coding agent on Prefect: a task goes in, a verified patch comes out.",
        version=lambda: version("nightloom"),
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
    )
    app["--help"].group = app["--version"].group = Group("Options", sort_key=99)
    for title, commands in COMMANDS.items():
        group = Group.create_ordered(title)
        for order, (name, (target, summary)) in enumerate(commands.items()):
            app.command(
                f"nightloom.cli.{target}", name=name, help=summary, group=group, sort_key=order
            )
    return app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a completion script. Save it to a file that your shell loads when it starts."""
    print(build_app().generate_completion(shell=shell))


def invoke(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    try:
        return int(build_app()(arguments, exit_on_error=False, print_error=False))
    except CycloptsError as error:
        failure: NightloomError = BadInput(f"{error} See `nightloom --help`.")
    except NightloomError as error:
        failure = error
    except KeyboardInterrupt:
        failure = Cancelled("Interrupted.")
    except Exception as error:
        # Python's own exit code would be 1, which means that the checks failed.
        traceback.print_exc()
        failure = NightloomError(f"Unexpected {type(error).__name__}: {error}")
    from nightloom.cli.terminal import print_refusal

    print_refusal(failure, as_json="--json" in arguments)
    return failure.outcome.exit_code


def _put_off_garbage_collection() -> None:
    """Imports and logs make many objects and little garbage, so looking less often saves time."""

    def begin() -> None:
        gc.freeze()
        gc.set_threshold(50_000, 3, 1)  # Full collections free the ended sessions of a fleet.

    gc.set_threshold(0)
    timer = threading.Timer(STARTING_SECONDS, begin)
    timer.daemon = True
    timer.start()


def main() -> None:
    _put_off_garbage_collection()
    outlive_readers()
    exit_code = invoke(sys.argv[1:])
    gc.freeze()  # Or the interpreter spends 0.3 s on taking Prefect's modules apart.
    sys.exit(exit_code)
