"""Reading the user's repository. Nothing here changes its refs, its index or its working tree."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from dtypegate.environments import cache
from dtypegate.environments.processes import run_tool
from dtypegate.model.errors import UsageError

# A git hook sets these, and they would point a clone's commands back at the user's repository.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
)
_SUBMODULE_MODE = "160000"
_LFS_POINTER = b"version https://git-lfs."


def git(folder: Path, *arguments: str | Path, **streams: IO[bytes]) -> str:
    variables = {
        name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES
    }
    variables.update(GIT_OPTIONAL_LOCKS="0", GIT_TERMINAL_PROMPT="0")
    command = ["git", "-C", str(folder), "-c", "core.hooksPath=/dev/null", *map(str, arguments)]
    done = run_tool(command, variables, **streams)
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
    """A cached checkout of the commit. It shares the repository's objects, and has its tags."""
    top = repository()
    # Tags are in the key because builds derive the version from them.
    key = [str(top), commit, git(top, "tag", "--merged", commit), _uses_lfs(top)]
    return cache.entry("checkouts", key, lambda draft: _clone(top, commit, draft))


def _clone(origin: Path, commit: str, folder: Path) -> None:
    git(origin, "clone", "--quiet", "--shared", "--no-checkout", ".", folder)
    try:
        _check_out(folder, commit)
    except UsageError:
        # As in CI: a partial clone must fetch the files first, and a shallow one shares no objects.
        git(origin, "archive", "--output", os.devnull, commit)
        git(folder, "fetch", "--quiet", "--update-shallow", "origin", commit)
        _check_out(folder, commit)
    if _uses_lfs(origin):
        _replace_pointers(origin, folder)
    for line in git(folder, "ls-files", "--stage", "-z").split("\0"):
        if line.startswith(_SUBMODULE_MODE):
            facts, _, path = line.partition("\t")
            # A submodule that cannot be fetched stays empty. A build that needs it will say so.
            with suppress(UsageError):
                if (origin / path / ".git").exists():
                    _clone(origin / path, facts.split()[1], folder / path)
                else:
                    git(folder, "submodule", "update", "--init", "--recursive", "--", path)


def _check_out(folder: Path, commit: str) -> None:
    # The clone has neither the repository's LFS settings nor its remote.
    for key, value in (("process", ""), ("smudge", ""), ("clean", ""), ("required", "false")):
        git(folder, "config", f"filter.lfs.{key}", value)
    git(folder, "checkout", "--quiet", "--force", "--detach", commit)
    if lost := git(folder, "ls-files", "--deleted"):  # git can exit with 0 all the same
        raise UsageError(f"the repository lacks {lost.splitlines()[0]} of {commit}. Fetch it.")


def _uses_lfs(repository: Path) -> bool:
    is_skipped = os.environ.get("GIT_LFS_SKIP_SMUDGE", "").lower() in ("1", "true", "yes", "on")
    keys = ("filter.lfs.process", "filter.lfs.smudge")
    commands = (git(repository, "config", "--default", "", "--get", key) for key in keys)
    return not is_skipped and any(each and "--skip" not in each for each in commands)


def _replace_pointers(origin: Path, folder: Path) -> None:
    """Replace LFS pointers with their files, using the original repository's LFS."""
    for name in git(folder, "ls-files", "-z", "--", ":(attr:filter=lfs)").split("\0"):
        if (file := folder / name).is_symlink() or not file.is_file():
            continue
        with file.open("r+b", buffering=0) as content, tempfile.TemporaryFile() as pointer:
            if content.read(len(_LFS_POINTER)) != _LFS_POINTER:
                continue
            pointer.write(_LFS_POINTER + content.read())
            pointer.seek(0)
            content.seek(0)
            content.truncate()
            try:
                git(origin, "lfs", "smudge", "--", name, stdin=pointer, stdout=content)
            except UsageError as error:
                raise UsageError(
                    f"Git LFS cannot supply {name}. Run `git lfs fetch` for that commit, or set "
                    f"GIT_LFS_SKIP_SMUDGE=1 if no such file is needed ({error})"
                ) from None
        # Or the build's version says "dirty".
        git(folder, "update-index", "--assume-unchanged", "--", name)


def tracked_names(folder: Path) -> set[str]:
    """The files and folders directly in `folder` that are, or hold, tracked files."""
    with suppress(UsageError):
        paths = git(folder, "ls-files", "-z").split("\0")
        return {path.partition("/")[0] for path in paths if path}
    return set()


def unignored(folder: Path) -> list[Path]:
    """The files that git does not ignore, tracked or not. Empty outside a repository."""
    with suppress(UsageError):
        names = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return [folder / name for name in dict.fromkeys(names.split("\0")) if name]
    return []


def state_of(folder: Path) -> tuple[str, list[Path], list[Path]]:
    """The commit, changed paths and ignored paths of the repository that tracks `folder`."""
    with suppress(UsageError):
        if git(folder, "ls-files"):
            top = Path(git(folder, "rev-parse", "--show-toplevel"))
            options = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
            every = ("--ignored=matching", "--ignore-submodules=none")
            lines = [line for line in git(top, "status", *options, *every).split("\0") if line]
            return (
                git(top, "describe", "--tags", "--always"),
                [top / line[3:] for line in lines if not line.startswith("!!")],
                [top / line[3:] for line in lines if line.startswith("!!")],
            )
    return "", [], []
