# A Nightloom job. `nightloom schema --markdown` lists every setting.

# Names the branch (nightloom/my-job), the runs and the deployment.
name: my-job

# What to do, as you would tell a colleague. A list of prompts runs one after another.
task:

# Paths, from this file, or URLs. Each gets a session of its own.
repos: [.]

# Exit 0 means there is work to do; 1 skips the repository, at no cost.
# neededIf: git grep -q utcnow

# Installs what the checks need. It has the network; the model's commands do not.
# setup: uv sync

# Must pass afterwards, on a clean copy. Put quotes around a command that starts with `!`.
# verify: ["! git grep -q utcnow"]

# Must pass before and afterwards.
# keepGreen: [uv run pytest -q]

# CI files, tests and whatever defines the checks are protected already.
# diff: {protect: [LICENSE], maxFiles: 40}

# For each repository, over all attempts. These are the defaults.
# limits: {usd: 10, turns: 500, minutes: 120}

# The default depends on which API key is set.
# model: anthropic/claude-sonnet-4-5

# Let each run learn from earlier ones on the same repository.
# memory: {backend: local}

# Open a pull request for each accepted patch.
# publish: {pullRequest: true}

# For `nightloom deploy`.
# schedule: {cron: "0 1 * * *", timezone: Europe/Berlin}
