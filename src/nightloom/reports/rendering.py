"""The pages' templates. Every value is escaped unless it is a template's own output."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nightloom.figures import counted, dollars, duration
from nightloom.wording import results

_templates = Environment(
    loader=PackageLoader("nightloom.reports"),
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
    check_word=results.CHECK_WORDS.get,
    cost=results.cost,
    memory_warning=results.memory_warning,
    repo_name=results.repo_name,
)


def render(template: str, /, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
