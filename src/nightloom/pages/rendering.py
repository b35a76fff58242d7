"""The pages' templates. Every value is escaped unless it is a template's own output."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nightloom.figures import counted, dollars, duration
from nightloom.report import wording

_templates = Environment(
    loader=PackageLoader("nightloom.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    counted=counted,
    dollars=dollars,
    duration=duration,
    number="{:,}".format,
    check_word=wording.CHECK_WORDS.get,
    cost=wording.cost,
    memory_warning=wording.memory_warning,
    repo_name=wording.repo_name,
)


def render(template: str, /, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
