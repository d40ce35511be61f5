# Fails a pull request that changes or slows the job's communication. Copy it to .github/workflows/.
#
# The runner needs the job's GPUs, commbpf and sudo. ci/job.sh runs a fixed number of steps.
# ci/baseline/ holds the summaries of three runs of the main branch: to make or renew it, commit
# the files of this workflow's `runs` artifact there.
name: communication

on: pull_request

permissions:
  contents: read

jobs:
  diff:
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      - name: Trace three runs
        run: |
          mkdir -p runs
          for run in 1 2 3; do
            sudo -E commbpf -o trace.json -- env "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" ci/job.sh
            commbpf report trace.json --skip 20 --json >"runs/$run.json"
          done

      - name: Compare them with the baseline
        run: commbpf diff ci/baseline runs --fail-on 10% --markdown "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: runs
          path: runs/
