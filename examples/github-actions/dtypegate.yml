# Copy to .github/workflows/. It gates each pull request against its base, with the subjects and
# waivers of [tool.dtypegate].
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
      # Set this to where pip finds dtypegate: a path in your checkout, or a git URL pinned to a
      # commit (git+https://HOST/OWNER/dtypegate@COMMIT). A fork gets no repository variables.
      DTYPEGATE_SOURCE: ./tools/dtypegate
      # HEAD merges the pull request into this commit. The event's base.sha can be an older one.
      BASE: git:HEAD^1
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
        # The harness alone needs no compiler. The compile and numerics suites need torch: add it
        # here if your project does not depend on it.
        run: |
          pip install -Cwheel.cmake=false "$DTYPEGATE_SOURCE"
          pip install -e .
          mkdir -p "$RUNNER_TEMP/reports"

      # With exec, dtypegate itself gets the signal that cancels the job, and saves what it has.
      - name: Check the pull request
        id: check
        run: exec dtypegate check --format json -o "$RUNNER_TEMP/reports/check.json"

      - name: Compare its behaviour with the base's
        id: diff
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: exec dtypegate diff "$BASE" git:HEAD --format json -o "$RUNNER_TEMP/reports/diff.json"

      - name: Compare its overhead with the base's
        id: bench
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: exec dtypegate bench "$BASE" git:HEAD --format json -o "$RUNNER_TEMP/reports/bench.json"

      # GitHub limits the annotations and the summary of a step, so each report has its own.
      # `report` exits with its run's status, which the steps above have already counted.
      - name: Report on check
        if: ${{ always() && steps.check.outcome != 'skipped' }}
        run: |
          run="$RUNNER_TEMP/reports/check"
          dtypegate report "$run.json" --format github || true
          dtypegate report "$run.json" --format markdown >> "$GITHUB_STEP_SUMMARY" || true
          dtypegate report "$run.json" --format html > "$run.html" || true

      - name: Report on diff
        if: ${{ always() && steps.diff.outcome != 'skipped' }}
        run: |
          run="$RUNNER_TEMP/reports/diff"
          dtypegate report "$run.json" --format github || true
          dtypegate report "$run.json" --format markdown >> "$GITHUB_STEP_SUMMARY" || true
          dtypegate report "$run.json" --format html > "$run.html" || true

      - name: Report on bench
        if: ${{ always() && steps.bench.outcome != 'skipped' }}
        run: |
          run="$RUNNER_TEMP/reports/bench"
          dtypegate report "$run.json" --format github || true
          dtypegate report "$run.json" --format markdown >> "$GITHUB_STEP_SUMMARY" || true
          dtypegate report "$run.json" --format html > "$run.html" || true

      - uses: actions/upload-artifact@v4
        if: ${{ always() && steps.install.outcome == 'success' }}
        with:
          name: dtypegate-reports
          path: ${{ runner.temp }}/reports
