# Hands a red pull request to your Prefect workers. The runner holds no model key and cannot push.
# Commit it to .github/workflows/ on the default branch, with the deployed job as
# .nightloom/deployed-fix.yml. NIGHTLOOM_PACKAGE is the URL of a wheel, or git+https://… at a commit.
name: Nightloom trigger

on:
  workflow_run:
    workflows: [CI] # The `name` of the workflow whose failures it repairs.
    types: [completed]

permissions: {}

jobs:
  trigger:
    if: >-
      github.event.workflow_run.conclusion == 'failure' &&
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.head_repository.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v5 # The default branch, not the pull request.
        with:
          sparse-checkout: .nightloom
          persist-credentials: false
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
      - name: Trigger
        env:
          PREFECT_API_URL: ${{ vars.PREFECT_API_URL }}
          PREFECT_API_AUTH_STRING: ${{ secrets.PREFECT_API_AUTH_STRING }}
          NIGHTLOOM_STORE: ${{ vars.NIGHTLOOM_STORE }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          COMMIT: ${{ github.event.workflow_run.head_sha }}
        run: >-
          nightloom trigger --job .nightloom/deployed-fix.yml
          --repo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          --commit "$COMMIT" --attach ci.log --wait
