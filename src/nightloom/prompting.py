"""Prompts are Markdown templates, in a prompts/ folder beside the code that sends them."""

import re
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def renderer(package: str) -> Callable[..., str]:
    """A function that renders one of the package's prompts by name."""
    templates = Environment(
        loader=PackageLoader(package, "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["inside"] = _inside

    def render(prompt: str, /, **values: Any) -> str:
        return templates.get_template(f"{prompt}.md").render(values).strip()

    return render


def _inside(text: str, tag: str) -> str:
    """Wrap text in a tag that nothing in the text can close."""
    escaped = re.sub(rf"<(?=\s*/\s*{tag})", r"<\\", text, flags=re.IGNORECASE)
    return f"<{tag}>\n{escaped}\n</{tag}>"
