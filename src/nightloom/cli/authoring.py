"""Help with writing jobs: `init` and `schema`."""

import json
import shlex
from importlib.resources import files
from pathlib import Path

from nightloom.config.reference import json_schema, settings_reference
from nightloom.errors import BadInput


def init(file: Path = Path("nightloom.yml"), /) -> None:
    """Write a commented job file to start from.

    Parameters
    ----------
    file
        Where. It must not exist yet.
    """
    try:
        with file.open("xb") as new:
            new.write(files("nightloom.config").joinpath("starter.yml").read_bytes())
    except OSError as error:
        raise BadInput(f"Cannot create {file} ({error.strerror}): name another file.") from error
    print(f"Wrote {file}. Fill in the task, then: nightloom run --job {shlex.quote(str(file))}")


def schema(*, markdown: bool = False) -> None:
    """Print the JSON Schema of a job file, for editors and validators.

    Parameters
    ----------
    markdown
        Print a table of every setting instead.
    """
    print(settings_reference() if markdown else json.dumps(json_schema(), indent=2))
