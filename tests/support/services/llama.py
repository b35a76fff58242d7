"""llama-server with a model that is large enough to call a tool, though not to use it well."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.services.processes import HOST, new_site
from tests.support.services.programs import installed, program

TEMPLATE = Path(__file__).with_name("chat_with_tools.jinja")  # The model's own has no tools.


@dataclass(frozen=True)
class LlamaServer:
    url: str
    """Without `/v1`."""
    key: str = "llama-test-key"
    context_window: int = 4096


@contextmanager
def running_llama_server():
    with new_site() as site:
        server = LlamaServer(site.url)
        command = [program("llama-server"), "--model", installed("chat-model/model.gguf")]
        command += ["--host", HOST, "--port", str(site.port), "--api-key", server.key]
        command += ["--chat-template-file", TEMPLATE, "--ctx-size", str(server.context_window)]
        command += ["--temp", "0", "--parallel", "1", "--threads", "1", "--offline", "--no-ui"]
        with site.serving(command, lambda: site.answers("/health")):
            yield server
