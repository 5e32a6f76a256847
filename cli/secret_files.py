"""Secrets, from an environment variable NAME or from the file that NAME_FILE points to."""

import contextlib
import os
import tempfile
from pathlib import Path

from raftcast.core.credentials import new_secret
from raftcast.core.errors import FatalError
from raftcast.core.replacing import sync_folder

SECRET_VARIABLE = "RAFTCAST_CLUSTER_SECRET"
OLD_SECRET_VARIABLE = "RAFTCAST_OLD_CLUSTER_SECRET"
ROOT_TOKEN_VARIABLE = "RAFTCAST_ROOT_TOKEN"


def read_secret(variable: str, *, create: bool = False, missing_ok: bool = False) -> str:
    """White space around a secret is dropped, so that a file and a variable give the same."""
    text, path = os.environ.get(variable, ""), os.environ.get(f"{variable}_FILE")
    if text and path:
        raise FatalError(f"set {variable} or {variable}_FILE, not both")
    if path:
        if create and not os.path.exists(path):
            _create(variable, Path(path))
        try:
            text = Path(path).read_text("utf-8-sig")
        except OSError as error:
            if missing_ok and isinstance(error, FileNotFoundError):
                return ""
            raise FatalError(f"cannot read {variable}_FILE, {path}: {error.strerror}") from None
        except UnicodeDecodeError:  # Its own message would quote a byte of the secret.
            raise FatalError(f"{variable}_FILE, {path}, is not UTF-8 text") from None
        if not text.strip():
            raise FatalError(f"{variable}_FILE, {path}, is empty")
    return text.strip()


def _create(variable: str, path: Path) -> None:
    """Nodes that share the folder race to create it. A hard link makes that atomic."""
    try:
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary:
            print(new_secret(), file=temporary, flush=True)
            os.fsync(temporary.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(temporary.name, path)
        sync_folder(path.parent)
    except OSError as error:
        raise FatalError(f"cannot create {variable}_FILE, {path}: {error.strerror}") from None
