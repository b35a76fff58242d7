"""Adding oh-my-pi's settings to the home's config.yml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nightloom.config.document import Document, leaves, nested, read_document
from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, merged, storable_settings
from nightloom.config.omp.draft import Draft
from nightloom.config.omp.spellings import translate
from nightloom.config.rewriting import add_settings, migrate
from nightloom.errors import BadInput
from nightloom.home import config_file
from nightloom.providers.catalogue import Catalogue
from nightloom.records import Record
from nightloom.secrets import Secrets, secrets_among

FILES = ("config.yml", "config.yaml", "models.yml", "models.yaml", "models.json")
SHARED = (
    *("modelRoles", "thinking", "models", "providers", "retry", "contextPromotion"),
    *("compaction", "memory", "memories", "hindsight"),
)


class ImportedSettings(Record):
    config: str
    added: tuple[str, ...]
    kept: tuple[str, ...]
    """Set to something else here already."""
    ignored: tuple[str, ...]


def settings_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    for folder in (path, path / "agent"):
        if files := [folder / name for name in FILES if (folder / name).is_file()]:
            return files
    raise BadInput(f"{path} has no config.yml or models.yml: name ~/.omp/agent, or one file.")


def import_settings(files: Sequence[Path]) -> ImportedSettings:
    """Nothing that is set here already is changed, and nothing is added that would not run."""
    drafts, ours = [_read(file) for file in files], home_config()
    present = dict(leaves(storable_settings(job_from([ours]))))
    theirs = Draft(Document("oh-my-pi", storable_settings(job_from([d.document for d in drafts]))))
    _drop_secrets(theirs)
    _drop_other_endpoints(theirs, present)
    _drop_unknown_models(theirs, Catalogue(job_from([theirs.document, ours])))
    offered = dict(leaves(theirs.document.values))
    added = {path: value for path, value in offered.items() if path not in present}
    if added:
        add_settings(config_file(), merged(nested(*leaf) for leaf in added.items()))
    return ImportedSettings(
        config=str(config_file()),
        added=tuple(map(".".join, added)),
        kept=tuple(
            ".".join(path) for path, val in offered.items() if present.get(path, val) != val
        ),
        ignored=tuple(line for draft in (*drafts, theirs) for line in draft.ignored),
    )


def _read(file: Path) -> Draft:
    draft = Draft(read_document(file))
    draft.ignored += translate(draft.document)
    migrate(draft.document)
    draft.ignore("hindsight", "apiToken", why="put it in HINDSIGHT_API_TOKEN")
    _drop_unknown_keys(draft)
    return draft


def _drop_unknown_keys(draft: Draft) -> None:
    """A later oh-my-pi has more keys, and its users may name roles of their own."""
    kinds = {field.alias: field.annotation for field in Job.model_fields.values()}
    for key in draft.names():
        if key not in SHARED:
            draft.ignore(key)
        elif fields := getattr(kinds[key], "model_fields", None):
            for name in sorted(set(draft.names(key)) - {each.alias for each in fields.values()}):
                draft.ignore(key, name)
    for name in draft.names("providers"):
        if not isinstance(draft.get("providers", name), dict):
            draft.ignore("providers", name)


def _drop_secrets(draft: Draft) -> None:
    secrets = Secrets.from_environment()
    for name in draft.names("providers"):
        url = draft.get("providers", name, "baseUrl") or ""
        if "?" in url or secrets_among({"url": url}) or secrets.find(url):
            draft.ignore("providers", name, why="its address may hold a key")


def _drop_other_endpoints(draft: Draft, present: dict[tuple[str, ...], Any]) -> None:
    """Half of one provider and half of another could send a key to the wrong host."""
    for name in {path[1] for path in present if path[0] == "providers"}:
        ours = {
            path[2]: value for path, value in present.items() if path[:2] == ("providers", name)
        }
        if draft.get("providers", name) != ours:
            draft.ignore("providers", name, why="there is one of that name already")


def _drop_unknown_models(draft: Draft, catalogue: Catalogue) -> None:
    def is_known(name: str) -> bool:
        try:
            return bool(catalogue.resolve(name))
        except BadInput:
            return False

    for role in draft.names("modelRoles"):
        if not is_known(name := draft.get("modelRoles", role)):
            draft.ignore("modelRoles", role, why=f"{name} is unknown here")
    for name in draft.names("models"):
        target = draft.get("models", name, "contextPromotionTarget")
        if target and not (is_known(target) or is_known(f"{name.partition('/')[0]}/{target}")):
            draft.ignore("models", name, "contextPromotionTarget", why=f"{target} is unknown here")
    for name in draft.remove("retry", "fallbackModels") or ():
        if is_known(name):
            draft.put([], "retry", "fallbackModels")
            draft.get("retry", "fallbackModels").append(name)
        else:
            draft.note("retry", "fallbackChains", why=f"{name} is unknown here")
