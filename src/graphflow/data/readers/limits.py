"""Opening files, within the limits on their size."""

import gzip
import zipfile
import zlib
from pathlib import Path

import numpy as np

MAX_BYTES = 4 * 2**30
"""Of a file once unpacked, and of a dense array of features."""
MAX_NODES = 100_000_000
MAX_EXPANSION = 500
"""Packed data may grow this many times, or else to `_ALWAYS_UNPACKED` bytes."""
_ALWAYS_UNPACKED = 2**26


class ReadError(ValueError):
    """A file cannot be read. The message has its name, the line and the cause."""

    def __init__(self, source: object, cause: str, place: str = "") -> None:
        super().__init__(source, cause, place)

    def __str__(self) -> str:
        source, cause, place = self.args
        return f"{source}, {place}: {cause}" if place else f"{source}: {cause}"


def require_bytes(source: object, count: int, what: str = "It takes") -> None:
    if count > MAX_BYTES:
        raise ReadError(
            source, f"{what} {count:,} bytes, and the limit is {MAX_BYTES:,}."
        )


def require_nodes(source: object, count: int) -> None:
    if count > MAX_NODES:
        raise ReadError(
            source, f"It declares {count:,} nodes, and the limit is {MAX_NODES:,}."
        )


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if its name ends in .gz."""
    require_bytes(path, path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    parts = []
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while part := file.read(2**24):
                parts.append(part)
                _require_modest(path, packed.tell(), file.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ReadError(path, f"It is not a whole gzip file: {error}.") from error
    return b"".join(parts)


def read_text(path: Path, encoding: str | None = None) -> bytes:
    """The text as UTF-8, without a byte-order mark and with LF for every line end."""
    text = read_bytes(path)
    try:
        if encoding or not text.isascii():
            # Files that were joined end to end have several marks.
            text = text.decode(encoding or "utf-8").replace("\ufeff", "").encode()
    except LookupError as error:
        raise ValueError(f"There is no encoding {encoding!r}.") from error
    except UnicodeDecodeError as error:
        raise ReadError(
            path,
            f"This is not {encoding or 'UTF-8'} text. Save it as UTF-8, or set "
            "`encoding` to what it is, such as cp1252 or utf-16.",
            line_at(text, error.start),
        ) from error
    if (at := text.find(b"\0")) >= 0:
        cause = "There is a NUL byte, which plain text never has."
        raise ReadError(path, cause, line_at(text, at))
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, without those that only unpickling would give."""
    require_bytes(path, size := path.stat().st_size)
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            _require_modest(path, size, sum(entry.file_size for entry in entries))
            for entry in entries:
                with archive.open(entry) as file:
                    if b"'|O'" not in file.read(64):
                        file.seek(0)
                        name = entry.filename.removesuffix(".npy")
                        arrays[name] = np.lib.format.read_array(file)
    except ReadError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, MemoryError) as error:
        raise ReadError(path, f"It is not a whole .npz file: {error}.") from error
    return arrays


def line_at(text: bytes, offset: int) -> str:
    number = text.count(b"\n", 0, offset) + 1
    return f"line {number}"


def _require_modest(path: Path, packed: int, unpacked: int) -> None:
    require_bytes(path, unpacked, "Unpacked, it takes at least")
    if unpacked > max(_ALWAYS_UNPACKED, MAX_EXPANSION * packed):
        raise ReadError(
            path,
            f"It unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it is sound, unpack it yourself.",
        )
