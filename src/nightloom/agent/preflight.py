"""What is checked of a job before anything is stored or spent."""

import json

from nightloom.config.job import Job, Limits
from nightloom.config.loading import secret_values
from nightloom.context.promotion import validate_promotions
from nightloom.errors import BadInput
from nightloom.providers.catalogue import Catalogue
from nightloom.providers.model import Model
from nightloom.records import Json
from nightloom.secrets import Secrets
from nightloom.workspace.credentials import remembered_secrets


def require_usable(job: Job, name: str | None = None) -> Model:
    """The working model. Every other that the job may come to use is checked now, not hours in."""
    catalogue, roles = Catalogue(job), job.model_roles
    model = catalogue.resolve(name or catalogue.default_name())
    for each in filter(None, (model.name, roles.smol, roles.slow, *job.retry.fallback_models)):
        catalogue.resolve(each).read_key()
        require_price_for_dollar_limits(job.limits, catalogue.resolve(each))
    if job.memory.backend == "hindsight":
        job.hindsight.in_effect()  # Refuses a bad HINDSIGHT_* variable.
    if job.context_promotion.enabled:
        for target in validate_promotions(catalogue, model):
            require_price_for_dollar_limits(job.limits, target)
    return model


def require_price_for_dollar_limits(limits: Limits, model: Model) -> None:
    if model.price is None and {"usd", "fleet_usd"} & limits.model_fields_set:
        raise BadInput(
            f"{model.name} has no known price, so a limit in dollars cannot hold: "
            "give it a `price` under `models`, or set limits.tokens instead."
        )


def secrets_for(job: Job) -> Secrets:
    tokens = (forge.token_env for forge in job.forges if forge.token_env)
    secrets = Secrets.from_environment(also=(*Catalogue(job).key_variables, *tokens))
    secrets.add(*remembered_secrets(), *secret_values(job))
    return secrets


def require_no_secret(settings: Json, secrets: Secrets) -> None:
    """A prompt still works once it is masked. A command or an address would not."""
    for key, value in settings.items():
        if key != "task" and secrets.find(json.dumps(value, ensure_ascii=False)):
            raise BadInput(
                f"`{key}` holds a secret, which would be stored with the session: "
                "put it in a variable, and list that under `env`."
            )
