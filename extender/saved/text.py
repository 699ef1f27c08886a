"""A file as a stream of text, however it was saved. Nothing holds a whole file, which can run to gigabytes."""

import codecs
from collections.abc import Callable
from typing import IO

MAX_BYTES = 2**33  # 150,000 pods as kubectl prints them come to about 2 GiB, and twice that in UTF-16.
MAX_OBJECT = 2**24  # Characters. The API server takes 3 MiB, to which indentation adds.
TOO_LARGE = f"is larger than {MAX_BYTES >> 30} GiB"
OBJECT_TOO_LARGE = f"holds an object larger than {MAX_OBJECT >> 20} MiB"
CHUNK = 2**20
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class Unreadable(Exception):
    """The message completes a sentence that starts with the file's name."""


class Text:
    def __init__(self, stream: IO[bytes], progress: Callable[[int], None]) -> None:
        """`progress` is told how many bytes have been read."""
        self._stream, self._progress, self._bytes = stream, progress, 0
        first = stream.read(CHUNK)
        if first.startswith((b"\x1f\x8b", b"PK\x03\x04")):
            raise Unreadable("is compressed; unpack it first")
        encoding = next((name for bom, name in _BOMS if first.startswith(bom)), "utf-8")
        if encoding == "utf-8" and b"\0" in first[:2]:
            encoding = "utf-16-le" if first[0] else "utf-16-be"
        # A Windows code page leaves bytes that are not UTF-8. All that decides a plan is ASCII, so they do no harm.
        self._decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
        self.head = self._unread = self._decode(first)

    def read(self) -> str:
        """The next piece, of any size. Empty at the end."""
        piece, self._unread = self._unread, ""
        while not piece and (chunk := self._stream.read(CHUNK)):
            piece = self._decode(chunk)
        return piece

    def _decode(self, chunk: bytes) -> str:
        self._bytes += len(chunk)
        if self._bytes > MAX_BYTES:
            raise Unreadable(TOO_LARGE)
        self._progress(self._bytes)
        piece = self._decoder.decode(chunk)
        if "\0" in piece:
            raise Unreadable("is not text in UTF-8 or UTF-16")
        return piece.replace("\ufeff", "")  # Files that were joined have one each.
