# The job for CI fixes. Commit it as .nightloom/fix.yml: it is always read from the base branch.
setup: uv sync
verify:
  - uv run ruff check
  - uv run pytest -q
limits: {usd: 3, minutes: 30}
fix: {perPullRequest: 3}
