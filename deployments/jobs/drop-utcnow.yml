# A nightly refactor over many repositories, with one draft pull request for each.
name: drop-utcnow
task: Replace datetime.utcnow() with timezone-aware calls.
repos: repos.txt
neededIf: git grep -q utcnow
setup: uv sync
verify: "! git grep -q utcnow"
keepGreen: uv run pytest -q
overrides:
  acme/legacy-*:
    setup: uv venv && uv pip install -r requirements.txt pytest
    keepGreen: .venv/bin/pytest -q
limits: {usd: 3, fleetUsd: 150}
rollout: {parallel: 8, canary: 3}
publish: {pullRequest: true}
schedule: {cron: "0 1 * * *", timezone: Europe/Berlin}
