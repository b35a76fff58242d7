import pytest

from nightloom.scripted import bash, say
from tests.support.bench import enforcing, model, source_text
from tests.support.repos import commit_files


@pytest.fixture
def outgrowing(play, repo):
    """A provider and settings for a session that is promoted, then compacted into frames."""
    commit_files(repo, {f"m{number}.py": source_text(3000, number) for number in range(9)})
    models = {
        "anthropic/a": model(10_000, contextPromotionTarget="anthropic/b"),
        "anthropic/b": model(30_000),
    }

    def start(*last_steps):
        script = [*(bash(f"cat m{number}.py") for number in range(9)), *last_steps, say("Done.")]
        provider = play(script, models=enforcing(models), aside="A summary.")
        return provider, {"model": "anthropic/a", "models": models, "fold": {"enabled": False}}

    return start
