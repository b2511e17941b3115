"""Atomic output files, and the check that an output is not one of the command's inputs."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from edgesound.common.errors import ConfigError

_SQLITE_SUFFIXES = ("-wal", "-shm", "-journal")
_DESCRIPTOR_DIRECTORIES = ("/dev/fd", "/proc/self/fd")
_MAX_SYMLINK_COUNT = 40  # Linux's limit for one path


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raise ConfigError if an output is the same file as an input or another output.

    An input's SQLite sidecar files count as inputs, whether or not they exist. None is ignored.
    """
    outputs_by_identity: dict[object, Path] = {}
    for output in filter(None, outputs):
        if (identity := _get_identity(output)) in outputs_by_identity:
            raise ConfigError(f"{output} is used for two outputs. Choose a file for each.")
        if identity is not None:
            outputs_by_identity[identity] = output
    if not outputs_by_identity:
        return
    has_sidecar = any(
        os.path.realpath(path).endswith(_SQLITE_SUFFIXES) for path in outputs_by_identity.values()
    )
    for path in filter(None, inputs):
        sidecars = [os.path.realpath(path) + s for s in _SQLITE_SUFFIXES] if has_sidecar else []
        for candidate in (path, *map(Path, sidecars)):
            if conflict := outputs_by_identity.get(_get_identity(candidate)):
                raise ConfigError(
                    f"The output {conflict} would overwrite the input {path}. "
                    "Choose another output path."
                )


def _get_identity(path: Path) -> object:
    """Return a key that all paths to one regular file share, or None for other file types."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe or a file descriptor, which a rename cannot replace."""
    if path.exists() and not path.is_file():
        return True
    descriptor_directories = set(map(os.path.realpath, _DESCRIPTOR_DIRECTORIES))
    for _ in range(_MAX_SYMLINK_COUNT):
        if os.path.realpath(path.parent) in descriptor_directories:
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False


@contextmanager
def replace_atomically(path: Path, *, permissions: int | None = None) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` if the block raises no exception.

    For writers that need a path; it has the suffix of `path`. Symbolic links are followed. An
    existing file keeps its mode, and its owner where that is permitted. `permissions` overrides
    the mode. For a stream, `path` itself is yielded. Failures raise OSError.
    """
    if _is_stream(path):
        yield path
        return
    target = Path(os.path.realpath(path))
    try:
        # A rename ignores the target's write permission, so test it by opening the file.
        os.close(os.open(target, os.O_WRONLY))
        previous = target.stat()
    except FileNotFoundError:
        previous = None
    if permissions is None and previous:
        permissions = stat.S_IMODE(previous.st_mode)
    temporary = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix[:16]}")
    try:
        temporary.touch(0o666 if permissions is None else 0o600, exist_ok=False)
        yield temporary
        with temporary.open("rb") as file:
            # Best effort: FAT has no owners or modes, and only root can change the user.
            for owner in ((-1, previous.st_gid), (previous.st_uid, -1)) if previous else ():
                with suppress(OSError):
                    os.fchown(file.fileno(), *owner)
            if permissions is not None:
                with suppress(OSError):
                    os.fchmod(file.fileno(), permissions)
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    with suppress(OSError):  # Some file systems cannot synchronise a directory.
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def open_atomically(
    path: Path, mode: str = "w", *, permissions: int | None = None, **open_options: Any
) -> Iterator[IO[Any]]:
    """Like `open` with `mode` "w" (UTF-8) or "wb", through `replace_atomically`."""
    if "b" not in mode:
        open_options.setdefault("encoding", "utf-8")
    # Append mode, so that /dev/stdout does not truncate a file redirected with `>>`.
    with (
        replace_atomically(path, permissions=permissions) as temporary,
        temporary.open(
            mode.replace("w", "a") if temporary == path else mode, **open_options
        ) as file,
    ):
        yield file
