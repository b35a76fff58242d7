"""Hindsight with real storage, embeddings and search, and its own stand-in for an LLM."""

from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.services.processes import HOST, new_site
from tests.support.services.programs import installed, program

TOKEN = "hindsight-test-token"


@dataclass(frozen=True)
class Hindsight:
    url: str
    token: str = TOKEN


@contextmanager
def running_hindsight(postgres, **overrides):
    model = installed("embedding-model")
    settings = {
        "DATABASE_URL": postgres.create_database(),
        "EMBEDDINGS_PROVIDER": "onnx",
        "EMBEDDINGS_ONNX_MODEL_PATH": str(model / "onnx/model.onnx"),
        "EMBEDDINGS_ONNX_TOKENIZER_NAME_OR_PATH": str(model),
        "EMBEDDINGS_ONNX_PASSAGE_PREFIX": "",
        "EMBEDDINGS_ONNX_QUERY_PREFIX": "",
        "LLM_PROVIDER": "mock",
        "MCP_ENABLED": "false",
        "RERANKER_PROVIDER": "rrf",
        "TENANT_API_KEY": TOKEN,
        "TENANT_EXTENSION": "hindsight_api.extensions.builtin.tenant:ApiKeyTenantExtension",
    }
    env = {f"HINDSIGHT_API_{name}": value for name, value in (settings | overrides).items()}
    with new_site() as site:
        command = [program("hindsight-api"), "--host", HOST, "--port", str(site.port)]
        with site.serving(command, lambda: site.answers("/health"), env):
            yield Hindsight(site.url)
