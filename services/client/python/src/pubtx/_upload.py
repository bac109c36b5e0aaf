"""A stream as UploadFile's messages."""

import hashlib
import mimetypes
import threading
from collections.abc import Iterator
from typing import IO

from pubtx.v1.publish_pb2 import UploadFileRequest

CHUNK = 1 << 20


class Attempt:
    """From the stream's position to its end. gRPC takes the messages on a thread of its own."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._reading, self._ended = stream, threading.Lock(), False
        self._failure: Exception | None = None

    def _read(self) -> bytes:
        with self._reading:
            if self._ended:
                raise EOFError("the call has ended")
            return self._stream.read(CHUNK)

    def messages(self) -> Iterator[UploadFileRequest]:
        digest = hashlib.sha256()
        try:
            for chunk in iter(self._read, b""):
                digest.update(chunk)
                yield UploadFileRequest(chunk=chunk)
        except Exception as failure:
            self._failure = failure
            raise
        yield UploadFileRequest(digest=f"sha256:{digest.hexdigest()}")

    def end(self) -> None:
        """gRPC's thread could outlive the call, and take bytes from the next attempt."""
        with self._reading:
            self._ended = True
            # gRPC reports it as if the network had failed.
            if self._failure:
                raise self._failure from None


def media_type_of(name: str) -> str:
    media_type, compression = mimetypes.guess_type(name)
    if compression:  # the guess is then of what is inside
        media_type = "application/gzip" if compression == "gzip" else None
    return media_type or "application/octet-stream"
