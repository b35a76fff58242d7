from dataclasses import replace

import pytest

from nightloom.tools.base import ToolContext
from nightloom.tools.builtin import BUILTIN_TOOLS
from tests.support.shells import Bench


@pytest.fixture(scope="package")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("tools")) as made:
        made.start()
        yield made


@pytest.fixture(scope="package")
def call(bench):
    context = ToolContext(
        workspace=bench.workspace,
        shell=bench.shell,
        log=None,
        stop=bench.stop,
        vision=True,
        command_seconds=60,
        output_chars=4000,
    )
    tools = {tool.name: tool for tool in BUILTIN_TOOLS}

    def call(name, given=None, **arguments):
        return tools[name].call(arguments, replace(context, **given or {}))

    return call
