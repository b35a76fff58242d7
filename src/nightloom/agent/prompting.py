"""The agent's prompts, which are Markdown templates in prompts/."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("nightloom.agent", "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(prompt: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{prompt}.md").render(values).strip()
