# For teams that keep their deployments in prefect.yaml. Otherwise `nightloom deploy` does all this.
#
#   prefect work-pool create nightloom --type process
#   prefect deploy --all
#   prefect automation create --from-file automations.yaml
#
# The workers need Nightloom installed, and NIGHTLOOM_STORE, the model's key and the forge's token
# in their environment.
name: nightloom
pull: []

definitions:
  env: &env
    PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"
  process: &process
    name: nightloom
    job_variables:
      env: *env
  # Write *docker or *kubernetes below to use one of these. The image is built from ./Dockerfile.
  docker: &docker
    name: nightloom-docker
    job_variables:
      env: *env
      image: nightloom:local
      image_pull_policy: Never
      auto_remove: true
  kubernetes: &kubernetes
    name: nightloom-kubernetes
    job_variables:
      env: *env
      image: registry.example.com/nightloom:0.2.0
      namespace: nightloom
      finished_job_ttl: 3600

deployments:
  # A fleet starts its sessions through the session deployment of the same name.
  - name: drop-utcnow
    entrypoint: nightloom.flows.fleet.fleet_flow
    parameters:
      job: /jobs/drop-utcnow.yml  # a path on the workers
    schedules:
      - {cron: "0 1 * * *", timezone: Europe/Berlin}
    concurrency_limit: 1
    tags: [nightloom-deployed]
    work_pool: *process

  - name: drop-utcnow
    entrypoint: nightloom.flows.session.session_flow
    tags: [nightloom-deployed]
    work_pool: *process

  - name: weekly
    entrypoint: nightloom.flows.upkeep.upkeep_flow
    parameters: {days: 30}
    schedules:
      - {cron: "0 12 * * 0"}
    work_pool: *process
