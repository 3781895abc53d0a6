"""Turns paths, globs and URLs into files and their sizes."""

import contextlib
import glob
import os
import re
import stat
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from feedline_core.errors import MissingFileError, StorageError
from feedline_core.formats.remote import Remote, checked_options, is_url

_NUMBER_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_LISTING_THREADS = 16
# As fsspec's backends name them, the most exact first.
_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "last_modified")


class FileInfo(NamedTuple):
    path: str
    size: int
    version: int  # It changes when the file is rewritten: a checksum of its ETag, say.


def find_files(
    patterns: Sequence[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[list[str], list[int]]:
    """The paths and the sizes of what `list_files` returns."""
    files = list_files(patterns, storage_options)
    return [file.path for file in files], [file.size for file in files]


def list_files(
    patterns: Sequence[str], storage_options: Mapping[str, Any] | None = None
) -> list[FileInfo]:
    """The files by their absolute paths, pattern by pattern, each one's sorted."""
    options = checked_options(storage_options)
    patterns = [each for pattern in patterns for each in _numbered(pattern)]

    def find(pattern: str) -> list[FileInfo]:
        if is_url(pattern) and not pattern.startswith("file://"):
            return _find_remote(pattern, options)
        return _find_local(pattern.removeprefix("file://"))

    found = [find(pattern) for pattern in patterns[:1]]
    if any(map(is_url, patterns[1:])):  # Each costs a round trip.
        with ThreadPoolExecutor(_LISTING_THREADS) as pool:
            found += pool.map(find, patterns[1:])
    else:
        found += map(find, patterns[1:])
    return [file for each in found for file in each]


def _numbered(pattern: str) -> list[str]:
    """Expands `{000..127}`, which is how sets of shards are usually written."""
    match = _NUMBER_RANGE.search(pattern)
    if not match or int(match[1]) > int(match[2]) or os.path.isfile(pattern):
        return [pattern]
    head, tails = pattern[: match.start()], _numbered(pattern[match.end() :])
    numbers = range(int(match[1]), int(match[2]) + 1)
    return [f"{head}{number:0{len(match[1])}}{tail}" for number in numbers for tail in tails]


def _find_local(pattern: str) -> list[FileInfo]:
    pattern = os.path.expanduser(pattern)
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(pattern)).st_mode):
            return [FileInfo(os.path.abspath(pattern), status.st_size, status.st_mtime_ns)]
    try:
        files = {
            FileInfo(os.path.abspath(match), status.st_size, status.st_mtime_ns)
            for match in glob.iglob(pattern, recursive=True)
            if stat.S_ISREG((status := os.stat(match)).st_mode)
        }
    except FileNotFoundError as error:
        raise MissingFileError(
            f"{error.filename} is a link to a file that does not exist."
        ) from None
    if files:
        return sorted(files)
    if os.path.isdir(pattern):
        raise _folder_error(pattern)
    if os.path.exists(pattern):
        raise MissingFileError(f"{pattern} is a pipe or a device. Save its data to a file first.")
    place = "" if os.path.isabs(pattern) else f" (from {os.getcwd()})"
    raise MissingFileError(f"No file matches {pattern!r}{place}.")


def _find_remote(url: str, options: Mapping[str, Any]) -> list[FileInfo]:
    remote = Remote(url, options)
    fs, path = remote.fs, remote.path

    def look() -> dict[str, dict[str, Any]]:
        fs.invalidate_cache()
        with contextlib.suppress(FileNotFoundError):
            if "*" not in path:
                return {path: fs.info(path)}
        with contextlib.suppress(FileNotFoundError):
            if glob.has_magic(path):
                return dict(fs.glob(path, detail=True))
        return {}

    entries = remote.call("list", look)
    files = {
        url if name == path else _url_of(name, remote): entry
        for name, entry in entries.items()
        if entry["type"] != "directory" and not name.endswith("/")
    }
    if not files:
        raise (
            _folder_error(url) if path in entries else MissingFileError(f"No file matches {url!r}.")
        )
    return sorted(
        FileInfo(each, _size_of(each, entry.get("size"), options), _get_version(entry))
        for each, entry in files.items()
    )


def _get_version(entry: Mapping[str, Any]) -> int:
    values = (entry[key] for key in _VERSION_KEYS if entry.get(key))
    return zlib.crc32(str(next(values, "")).encode())


def _url_of(name: str, remote: Remote) -> str:
    """The pattern's URL with a match for its path: fsspec's names lack the host and any chain."""
    parts = remote.url.split("::")
    at = next(at for at, part in enumerate(parts) if is_url(part))
    before, found, after = parts[at].rpartition(remote.path)
    parts[at] = before + name + after if found else remote.fs.unstrip_protocol(name)
    return "::".join(parts)


def _size_of(url: str, listed: int | None, options: Mapping[str, Any]) -> int:
    if listed is not None:
        return listed
    remote = Remote(url, options)  # A web page of links gives no sizes.
    with contextlib.suppress(FileNotFoundError):
        if (size := remote.call("list", lambda: remote.fs.size(remote.path))) is not None:
            return int(size)
    raise StorageError(f"The server gives no size for {url}. Download the file first.")


def _folder_error(path: str) -> MissingFileError:
    return MissingFileError(
        f"{path} is a folder. For the files in it, pass '{path.rstrip('/')}/*'."
    )
