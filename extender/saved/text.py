"""A file as a stream of text, however it was saved. Nothing holds a whole file, which can run to gigabytes."""

import io
import json
import re
from collections.abc import Callable
from typing import Any

MAX_BYTES = 2**33  # 150,000 pods as kubectl prints them come to about 2 GiB, and twice that in UTF-16.
MAX_OBJECT = 2**24  # Characters. The API server takes 3 MiB, to which indentation adds.
TOO_LARGE = f"is larger than {MAX_BYTES >> 30} GiB"
CHUNK = 2**18
_LOGS_START = "==== START logs for "  # `kubectl cluster-info dump` prints the logs between its lists.
_LOGS = re.compile(rf"^{_LOGS_START}.*?(?:==== END logs for [^\n]*|(\Z))", re.DOTALL | re.MULTILINE)


class Unreadable(Exception):
    """The message completes a sentence that starts with the file's name."""


class NoObjects(Unreadable):
    """Nothing is broken: the file is of some other sort."""


class TextStream:
    """A binary stream, decoded."""

    def __init__(self, stream: Any, progress: Callable[[int], None]) -> None:
        """`progress` is told how many characters have been read from the binary stream."""
        buffered = io.BufferedReader(stream)
        start = buffered.peek(4)
        if start.startswith((b"\x1f\x8b", b"PK\x03\x04")):
            raise Unreadable("is compressed; unpack it first")
        # A Windows code page leaves bytes that are not UTF-8. All that decides a plan is ASCII, so they do no harm.
        self._file = io.TextIOWrapper(buffered, json.detect_encoding(start), errors="replace")
        self._progress, self._in_logs = progress, False
        self._size = self._lines = self._lines_before = 0
        self.object_size = 0  # What has been read of the present object. Its reader sets this back.
        self.head = "".join(self._next_piece() for _ in range(4))
        # A parser does not say where in a piece it failed, so a file of the size that people edit goes line by line.
        self._head_lines = io.StringIO(self.head)

    @property
    def place(self) -> str:
        """The lines of the last piece."""
        first, last = self._lines_before + 1, self._lines
        return f"line {first}" if last <= first else f"lines {first} to {last}"

    def read(self, size: int = -1) -> bytes:
        """The next piece in UTF-8, of any size. Empty at the end."""
        if not (piece := size and (self._head_lines.readline() or self._next_piece())):
            return b""
        self._lines_before, self._lines = self._lines, self._lines + piece.count("\n")
        self.object_size += len(piece)
        if self.object_size > MAX_OBJECT + 2 * CHUNK:
            raise Unreadable(f"holds an object larger than {MAX_OBJECT >> 20} MiB")
        return piece.encode()

    def _next_piece(self) -> str:
        piece = self._file.read(CHUNK) + self._file.readline(CHUNK)
        self._size += len(piece)
        if self._size > MAX_BYTES:
            raise Unreadable(TOO_LARGE)
        self._progress(self._size)
        if piece and (self._in_logs or _LOGS_START in piece):
            piece = _LOGS.sub(self._blank, _LOGS_START * self._in_logs + piece)
            self.object_size = 0
        if "\0" in piece:
            raise Unreadable("is not text in UTF-8 or UTF-16")
        return piece.replace("\ufeff", "")  # Files that were joined have one each.

    def _blank(self, logs: re.Match[str]) -> str:
        self._in_logs = logs[1] is not None
        return "\n" * logs[0].count("\n") or " "
