# The deployments for a Prefect server of your own; docs/overnight.md has the steps.
# The nightly schedule is active only if TRIALFORGE_TASK names a task when you deploy.
name: trialforge

# Finds the absolute paths of the state folder and the task, since a run starts in a temporary folder.
build:
  - trialforge.flows.deployments.from_environment:
      id: here

# The worker has trialforge installed, so there is no code to fetch.
pull: []

definitions:
  pool: &pool
    name: trialforge

deployments:
  - name: nightly
    entrypoint: trialforge.flows.deployed.campaign
    work_pool: *pool
    parameters: &campaign
      task: "{{ here.task }}"
      home: "{{ here.home }}"
    schedules:
      - slug: nightly
        cron: "{{ here.cron }}"
        timezone: "{{ here.timezone }}"
        active: "{{ here.scheduled }}"

  - name: manual
    entrypoint: trialforge.flows.deployed.campaign
    work_pool: *pool
    parameters: *campaign
    schedules: null

  - name: single-trial
    entrypoint: trialforge.flows.deployed.trial
    work_pool: *pool
    parameters:
      home: "{{ here.home }}"
    schedules: null

  - name: certificate
    entrypoint: trialforge.flows.deployed.certificate
    work_pool: *pool
    parameters:
      home: "{{ here.home }}"
    schedules: null
