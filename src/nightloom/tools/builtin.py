"""The tools that every session has."""

from typing import Any

from nightloom.tools.base import Tool
from nightloom.tools.bash import BASH
from nightloom.tools.edit import EDIT
from nightloom.tools.give_up import GIVE_UP
from nightloom.tools.read import READ
from nightloom.tools.write import WRITE

BUILTIN_TOOLS: tuple[Tool[Any], ...] = (BASH, READ, EDIT, WRITE, GIVE_UP)
