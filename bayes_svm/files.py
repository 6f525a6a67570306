"""Writing a file all at once or not at all."""

import os
import secrets
import shutil
from pathlib import Path

type PathLike = str | os.PathLike[str]

STREAMS = {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}


def write_whole(path: PathLike, content: bytes | memoryview) -> None:
    """Whatever goes wrong, an existing file at `path` stays as it was."""
    if (descriptor := _descriptor(Path(path))) is not None:
        with open(descriptor, "wb", closefd=False) as stream:  # As the shell opened it, which may be to append.
            stream.write(content)
        return
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        Path(path).write_bytes(content)  # A pipe or device is written to, never replaced.
        return
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _descriptor(path: Path) -> int | None:
    if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return STREAMS.get(path)
