"""Writing outputs so that a failed run leaves the earlier ones whole."""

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
