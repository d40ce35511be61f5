# Fails a merge request that changes or slows the job's communication. Add it to .gitlab-ci.yml.
#
# The runner needs the job's GPUs, commbpf and sudo. ci/job.sh runs a fixed number of steps.
# ci/baseline/ holds the summaries of three runs of the main branch: to make or renew it, commit
# the files of this job's runs/ artifact there.
communication:
  stage: test
  tags: [gpu]
  timeout: 30m
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - |
      mkdir -p runs
      for run in 1 2 3; do
        sudo -E commbpf -o trace.json -- env "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" ci/job.sh
        commbpf report trace.json --skip 20 --json >"runs/$run.json"
      done
    - commbpf diff ci/baseline runs --fail-on 10% --junit communication.xml
  artifacts:
    when: always
    paths: [runs/]
    reports:
      junit: communication.xml
