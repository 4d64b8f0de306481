"""`hf:org/name[/folder][@revision]`: the files that a check needs, in the Hub's own cache."""

from __future__ import annotations

import threading
from pathlib import Path

from dtypegate.authoring import UsageError, describe, report_progress
from dtypegate_suites.checkpoints.kind import HUB

_WANTED = ("*.safetensors", "*.safetensors.index.json", "*config.json", "recipe.yaml")
# Copies of the same weights for other loaders.
_UNWANTED = ("*/*", "consolidated*")


def download(target: str) -> Path:
    """Download the files. Our time limit is suspended, since the Hub's client has its own."""
    from huggingface_hub import snapshot_download

    name, _, revision = target.removeprefix(HUB).partition("@")
    parts = name.split("/")
    repository, folder = "/".join(parts[:2]), "".join(f"{part}/" for part in parts[2:] if part)
    finished = threading.Event()

    def keep_alive() -> None:
        while not finished.wait(0.5):
            report_progress(0, 1, f"downloading {target}")

    (thread := threading.Thread(target=keep_alive)).start()
    try:
        root = snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=[folder + each for each in _WANTED],
            ignore_patterns=[folder + each for each in _UNWANTED],
        )
    except Exception as error:
        raise UsageError(
            f"cannot download {target}: {describe(error)}. Check the name and the network, and "
            "set HF_TOKEN for a private or gated model."
        ) from None
    finally:
        finished.set()
        thread.join()
    return Path(root, folder)
