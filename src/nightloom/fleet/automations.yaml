# What resumes Nightloom's deployed runs. `nightloom deploy` installs these; after `prefect deploy`,
# use `prefect automation create --from-file`. They act on runs that are tagged nightloom-deployed.
automations:
  - name: nightloom-mark-silent-runs
    description: A run whose worker died sends no more heartbeats. Mark it as crashed.
    trigger:
      type: event
      posture: Proactive
      match: {prefect.resource.id: prefect.flow-run.*}
      match_related: &deployed {prefect.resource.id: prefect.tag.nightloom-deployed}
      for_each: [prefect.resource.id]
      after: [prefect.flow-run.Running, prefect.flow-run.heartbeat]
      # Any event, because a run that ends is named for its outcome.
      expect: [prefect.flow-run.*]
      threshold: 1
      within: 90
    actions:
      - {type: change-flow-run-state, state: CRASHED, message: No heartbeat for 90 seconds.}

  - name: nightloom-mark-unstarted-runs
    description: A worker took a run and never started it. Mark it as crashed.
    trigger:
      type: event
      posture: Proactive
      match: {prefect.resource.id: prefect.flow-run.*}
      match_related: *deployed
      for_each: [prefect.resource.id]
      after: [prefect.flow-run.Pending, prefect.flow-run.Submitting]
      expect: [prefect.flow-run.*]
      threshold: 1
      within: 900
    actions:
      - {type: change-flow-run-state, state: CRASHED, message: Not started in 15 minutes.}

  - name: nightloom-resume-crashed-runs
    description: Resume a crashed run, three times at most.
    trigger:
      type: event
      posture: Reactive
      match:
        prefect.resource.id: prefect.flow-run.*
        prefect.run-count: ["1", "2", "3"]
      match_related: *deployed
      for_each: [prefect.resource.id]
      # Only starting raises the count, so a run that cannot start would be resumed for ever.
      after: [prefect.flow-run.Running]
      expect: [prefect.flow-run.Crashed]
      threshold: 1
      within: 604800
    actions:
      - {type: change-flow-run-state, state: SCHEDULED, name: AwaitingRetry, message: Resuming.}
