# Repairs a red merge request on the runner. Include it from .gitlab-ci.yml.
# It needs the masked variables ANTHROPIC_API_KEY and GITLAB_TOKEN (a project or personal access token
# of a Developer, with the scopes api and write_repository), and NIGHTLOOM_PACKAGE: the URL of a
# wheel, or git+https://… at a commit. Leave them unprotected, or an ordinary merge request's
# pipeline does not get them.
# The image must be able to run your checks.
nightloom-fix:
  stage: .post
  image: python:3.13
  timeout: 45m
  resource_group: nightloom-fix-$CI_MERGE_REQUEST_IID
  dependencies: []
  inherit:
    default: false
  rules:
    - if: $CI_MERGE_REQUEST_IID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: on_failure
  variables:
    GIT_STRATEGY: none # The merge request's code runs only in Nightloom's sandbox.
  script:
    - cd "$(mktemp -d)"
    - pip install --quiet uv "$NIGHTLOOM_PACKAGE"
    - |
      api() {
        curl --fail --silent --show-error --header "PRIVATE-TOKEN: $GITLAB_TOKEN" \
          "$CI_API_V4_URL/projects/$CI_PROJECT_ID/$1"
      }
      api "pipelines/$CI_PIPELINE_ID/jobs?scope%5B%5D=failed&per_page=100" |
        python -c 'import json, sys; [print(job["id"]) for job in json.load(sys.stdin)]' |
        while read -r job; do api "jobs/$job/trace"; done |
        tail -c 50000000 > ci.log
    - >-
      nightloom fix --repo "$CI_PROJECT_URL" --attach ci.log
      --commit "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"
