from nightloom.config.fleet import Rollout
from nightloom.fleet.causes import failures_by_cause
from nightloom.fleet.rollout import Pace
from nightloom.session.result import Result


def ended(outcome, turns=1, message="", repo=None, session="s"):
    return Result(session=session, outcome=outcome, message=message, turns=turns, repo=repo)


def pace_after(*results, **settings):
    pace = Pace(Rollout(**settings))
    for result in results:
        pace.learn(result)
    return pace


def test_only_sessions_that_used_the_model_are_canaries():
    skipped = [ended("not-needed", 0), ended("error", 0), ended("bad-input", 0, session=None)]
    assert (pace_after(*skipped).width, pace_after(*skipped).halt) == (3, None)
    assert pace_after(ended("verified"), ended("stuck")).width == 1
    proven = pace_after(ended("stuck"), ended("verified"), ended("stuck"))
    assert (proven.width, proven.halt) == (8, None)
    assert pace_after(ended("stuck"), ended("limit"), ended("blocked")).halt


def test_one_cause_halts_a_run_unless_something_succeeds_in_between():
    four = [ended("setup-failed", 0, f"`uv sync` failed in /repos/r{n}") for n in range(4)]
    assert pace_after(*four, ended("stuck"), four[0], canary=0).halt
    assert pace_after(*four, ended("not-needed", 0), four[0]).halt
    assert not pace_after(*four, ended("verified"), *four).halt
    assert not pace_after(*[ended("bad-input", 0, session=None), ended("cancelled")] * 9).halt


def test_failures_are_grouped_without_their_particulars():
    results = [
        ended("blocked", message="Not started.", session=None),
        ended("verified"),
        ended("checks-failed", message="`tox -e py311` failed after 3 attempts"),
        ended("checks-failed", message="`tox -e py312` failed after 3 attempts"),
        *(
            ended("error", message=f"Cannot clone {repo} (HTTP {status})", repo=repo)
            for repo, status in [("/srv/my web", 502), ("https://example.com/a/b", 503)]
        ),
    ]
    counts = [(cause.outcome, len(cause.sessions)) for cause in failures_by_cause(results)]
    assert counts == [("error", 2), ("checks-failed", 1), ("checks-failed", 1), ("blocked", 1)]
