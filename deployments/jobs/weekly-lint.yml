# One repository, once a week. Read the patch, then open its pull request with `nightloom publish`.
name: weekly-lint
task: Fix what ruff reports. Do not silence a rule.
repos: https://github.com/acme/billing
setup: uv sync
verify: uv run ruff check
keepGreen: uv run pytest -q
diff: {maxFiles: 40}
schedule: {cron: "0 5 * * 1"}
