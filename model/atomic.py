"""Writing outputs so that a failed run leaves the earlier ones whole."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, and move its files into ``folder`` only if the block succeeds.

    Files of ``folder`` that the block does not write again are left alone.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".tritree-", dir=folder) as name:
        scratch = Path(name)
        yield scratch
        for file in sorted(path for path in scratch.rglob("*") if path.is_file()):
            target = folder / file.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


def write_whole(path: Path, content: bytes) -> None:
    """Replace ``path`` with ``content`` in one step."""
    with staging(path.parent) as scratch:
        (scratch / path.name).write_bytes(content)


def check_writable(path: Path) -> None:
    """Fail now, not after an hour of work, if ``write_whole`` could not write ``path``."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "is a folder, not a file", str(path))
    with TemporaryDirectory(
        dir=next(parent for parent in path.absolute().parents if parent.exists())
    ):
        pass
