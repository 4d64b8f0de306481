"""Reading the user's repository. Nothing here changes its refs, its index or its working tree."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from dtypegate.environments import cache
from dtypegate.environments.processes import run_tool
from dtypegate.model.errors import UsageError

# A git hook sets these, and they would point a clone's commands back at the user's repository.
_LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_SUBMODULE_MODE = "160000"


def git(folder: Path, *arguments: str | Path) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _LOCATORS}
    variables.update(GIT_OPTIONAL_LOCKS="0", GIT_TERMINAL_PROMPT="0")
    done = run_tool(["git", "-C", folder, "-c", "core.hooksPath=/dev/null", *arguments], variables)
    if done.returncode:
        raise UsageError(f"git {arguments[0]} fails: {done.stderr.strip()}")
    return done.stdout.removesuffix("\n")


def repository() -> Path:
    """The top of the working tree that holds the current folder."""
    try:
        return Path(git(Path.cwd(), "rev-parse", "--show-toplevel"))
    except UsageError as error:
        raise UsageError(f"git:REF works only inside a git repository ({error})") from None


def commit_of(ref: str) -> str:
    top = repository()
    if ref and not ref.startswith("-"):
        with suppress(UsageError):
            return git(top, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
    raise UsageError(
        f"the repository has no commit {ref!r}. Check the name; in a shallow clone, as in CI, "
        "fetch it first, or name the remote's branch, as in git:origin/main."
    )


def checkout(commit: str) -> Path:
    """The commit's files, in a cached clone that borrows the repository's objects and tags."""
    top = repository()
    # Tags are in the key because builds derive the version from them.
    key = [str(top), commit, git(top, "tag", "--merged", commit)]
    return cache.entry("checkouts", key, lambda draft: _clone(top, commit, draft))


def _clone(origin: Path, commit: str, folder: Path) -> None:
    git(origin, "clone", "--quiet", "--shared", "--no-checkout", ".", folder)
    try:
        _check_out(folder, commit)
    except UsageError:
        # As in CI: a partial clone must get the files first, and a shallow one lends no objects.
        git(origin, "archive", "--output", os.devnull, commit)
        git(folder, "fetch", "--quiet", "--update-shallow", "origin", commit)
        _check_out(folder, commit)
    for line in git(folder, "ls-files", "--stage", "-z").split("\0"):
        if line.startswith(_SUBMODULE_MODE):
            facts, _, path = line.partition("\t")
            # One that is not to be had stays empty; a build that needs it will say so.
            with suppress(UsageError):
                if (origin / path / ".git").exists():
                    _clone(origin / path, facts.split()[1], folder / path)
                else:
                    git(folder, "submodule", "update", "--init", "--recursive", "--", path)


def _check_out(folder: Path, commit: str) -> None:
    git(folder, "checkout", "--quiet", "--force", "--detach", commit)
    if lost := git(folder, "ls-files", "--deleted"):  # git can exit with 0 all the same
        raise UsageError(f"the repository lacks {lost.splitlines()[0]} of {commit}. Fetch it.")


def tracked_names(folder: Path) -> set[str]:
    """The files and folders directly in `folder` that are, or hold, tracked files."""
    with suppress(UsageError):
        return {path.partition("/")[0] for path in git(folder, "ls-files", "-z").split("\0")}
    return set()


def state_of(folder: Path) -> str:
    """The commit and uncommitted changes of the repository around a folder, if it tracks it."""
    with suppress(UsageError):
        if git(folder, "ls-files"):
            return git(folder, "describe", "--tags", "--always") + git(
                folder, "diff-index", "--patch", "--full-index", "HEAD"
            )
    return ""
