import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

WORKFLOW = Path(__file__).parents[3] / "examples" / "github-actions" / "dtypegate.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_example_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_a_pull_request_from_a_fork_has_all_that_the_workflow_uses():
    expressions = " ".join(re.findall(r"\$\{\{(.*?)\}\}", WORKFLOW.read_text()))
    assert set(re.findall(r"(?<![\w.])(\w+)\.", expressions)) == {"github", "runner", "steps"}


def test_no_two_reports_share_the_limits_of_a_step():
    steps = re.split(r"^      - ", WORKFLOW.read_text(), flags=re.MULTILINE)
    shown = [re.findall(r"reports/([\w*]+)", step) for step in steps if "--format github" in step]
    assert shown == [["check"], ["diff"], ["bench"]]


def test_the_base_is_the_commit_that_the_pull_request_was_merged_into(project):
    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    def commit(name, text):
        project.write(name, text)
        git("add", name)
        git("commit", "--no-gpg-sign", "-m", name)

    git("init", "-b", "main")
    commit("mylib.py", "import enum\nKind = enum.IntEnum('Kind', 'A B')")
    git("checkout", "-b", "request")
    commit("notes.txt", "harmless")
    git("checkout", "main")
    commit("mylib.py", "import enum\nKind = enum.IntEnum('Kind', 'B A')")
    git("merge", "--no-gpg-sign", "--no-edit", "request")

    (base,) = re.findall(r"BASE: (.+)", WORKFLOW.read_text())
    options = ["git:HEAD", "mylib", "--suite", "members", "--python", project.python]
    env = {**os.environ, "DTYPEGATE_CACHE_DIR": str(project.folder / ".git" / "cache")}
    assert project.run("diff", base, *options, env=env).returncode == 0
    assert project.run("diff", "git:request~1", *options, env=env).returncode == 1
