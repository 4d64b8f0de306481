# Copy to .github/workflows/. It gates each pull request against its base, with the subjects and
# waivers of [tool.dtypegate].
#
# Set the repository variable DTYPEGATE_SOURCE to where pip finds dtypegate: a git URL pinned to a
# commit (git+https://HOST/OWNER/dtypegate@COMMIT), or a path in your checkout (./tools/dtypegate).
name: dtypegate

# Checking a package runs its code, so this must never be pull_request_target.
on: pull_request

permissions:
  contents: read

concurrency:
  group: dtypegate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      BASE: git:${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the base is built from history
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install
        id: install
        env:
          SOURCE: ${{ vars.DTYPEGATE_SOURCE }}
        # The harness alone needs no compiler. The compile and numerics suites need torch: add it
        # here if your project does not depend on it.
        run: |
          pip install -Cwheel.cmake=false "${SOURCE:?set the repository variable DTYPEGATE_SOURCE}"
          pip install -e .
          mkdir -p "$RUNNER_TEMP/reports"

      - name: Check the pull request
        run: dtypegate check --format json -o "$RUNNER_TEMP/reports/check.json"

      - name: Compare its behaviour with the base's
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: dtypegate diff "$BASE" git:HEAD --format json -o "$RUNNER_TEMP/reports/diff.json"

      - name: Compare its overhead with the base's
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: dtypegate bench "$BASE" git:HEAD --format json -o "$RUNNER_TEMP/reports/bench.json"

      - name: Annotate and summarize
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        # `report` exits with its run's status, which the steps above have already counted.
        run: |
          for run in "$RUNNER_TEMP"/reports/*.json; do
            dtypegate report "$run" --format github || true
            dtypegate report "$run" --format markdown >> "$GITHUB_STEP_SUMMARY" || true
            dtypegate report "$run" --format html > "${run%.json}.html" || true
          done

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        with:
          name: dtypegate-reports
          path: ${{ runner.temp }}/reports
