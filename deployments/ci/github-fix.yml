# Repairs a red pull request on the runner. Commit it to .github/workflows/ on the default branch.
# It needs the secret ANTHROPIC_API_KEY, and the variable NIGHTLOOM_PACKAGE: the URL of a wheel,
# or git+https://… at a commit.
name: Nightloom fix

on:
  workflow_run:
    workflows: [CI] # The `name` of the workflow whose failures it repairs.
    types: [completed]

permissions: {}

jobs:
  fix:
    if: >-
      github.event.workflow_run.conclusion == 'failure' &&
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.head_repository.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 45
    concurrency:
      group: nightloom-fix-${{ github.event.workflow_run.head_branch }}
    permissions:
      actions: read
      contents: write
      pull-requests: write
    # There is no checkout: the pull request's code runs only in Nightloom's sandbox.
    steps:
      - uses: astral-sh/setup-uv@v6
        with:
          enable-cache: false
      - name: Install Nightloom
        env:
          PACKAGE: ${{ vars.NIGHTLOOM_PACKAGE }}
        run: uv tool install "$PACKAGE"
      - name: Fetch the log
        env:
          GH_TOKEN: ${{ github.token }}
          GH_ENTERPRISE_TOKEN: ${{ github.token }}
          RUN: ${{ github.event.workflow_run.id }}
        run: |
          gh run view "$RUN" --repo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --log-failed |
            tail -c 50000000 > ci.log
      - name: Fix
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          # CI does not start by itself after a push with the workflow's own token.
          GITHUB_TOKEN: ${{ secrets.NIGHTLOOM_TOKEN || github.token }}
          COMMIT: ${{ github.event.workflow_run.head_sha }}
        run: >-
          nightloom fix --repo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          --commit "$COMMIT" --attach ci.log
