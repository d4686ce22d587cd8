"""Remove the embedded index's folders, whose files lie almost 200 characters below data_dir."""

import os
import shutil
from pathlib import Path, PureWindowsPath


def remove_tree(folder: Path, *, ignore_errors: bool = False) -> None:
    """Like `shutil.rmtree`, but on Windows also for paths of more than 260 characters."""
    path = extended_length(PureWindowsPath(folder.resolve())) if os.name == "nt" else folder
    shutil.rmtree(path, ignore_errors)


def extended_length(path: PureWindowsPath) -> str:
    """Write a resolved path in the form to which Windows does not apply its length limit."""
    text = str(path)
    if text.startswith(("\\\\?\\", "\\\\.\\")):
        return f"\\\\?\\{text[4:]}"
    return f"\\\\?\\UNC{text[1:]}" if text.startswith("\\\\") else f"\\\\?\\{text}"
