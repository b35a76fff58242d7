import pytest

from nightloom.store import open_store
from tests.support.bench import Bench


@pytest.fixture
def bench(play):
    made = []

    def make(models, **settings):
        made.append(Bench(play, open_store(), models, **settings))
        return made[-1]

    yield make
    for each in made:
        each.close()
