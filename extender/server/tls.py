"""TLS whose certificates can be renewed while we run."""

import logging
import os
import ssl
from collections.abc import Callable
from functools import partial

from extender.errors import SettingsError
from extender.settings import Settings

log = logging.getLogger(__name__)


def mutual_tls(settings: Settings) -> ssl.SSLContext:
    files = settings.tls_cert_file, settings.tls_key_file, settings.tls_client_ca_file
    return _Renewing(files, partial(_load, "EVENKEEL_TLS_", *files)).context


def webhook_tls(settings: Settings) -> ssl.SSLContext:
    """The certificate may be issued after we start. Until then handshakes fail, and the API server goes on."""
    files = settings.webhook_cert_file, settings.webhook_key_file
    return _Renewing(files, partial(_load, "EVENKEEL_WEBHOOK_", *files), may_be_late=True).context


class _Renewing:
    """Each handshake uses the files as they are then. A half-written renewal leaves the last good ones in force."""

    def __init__(
        self, files: tuple[str, ...], load: Callable[[], ssl.SSLContext], *, may_be_late: bool = False
    ) -> None:
        self._files, self._load = files, load
        self._stamps = self._stat()
        try:
            self._current = self.context = load()
        except SettingsError as error:
            if not may_be_late:
                raise
            log.warning(f"nothing is served until there is a certificate: {error}")
            self._current = self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._on_handshake  # Called whether or not the client names a server.

    def _on_handshake(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, context: object) -> None:
        if (stamps := self._stat()) != self._stamps:
            self._stamps = stamps
            try:
                self._current = self._load()
                log.info("loaded renewed certificates")
            except SettingsError as error:
                log.warning(f"keeping the previous certificates: {error}")
        connection.context = self._current

    def _stat(self) -> list[tuple[int, int, int]]:
        try:
            return [(s.st_ino, s.st_mtime_ns, s.st_size) for s in map(os.stat, self._files)]
        except OSError:
            return []


def _load(prefix: str, certificate: str, key: str, client_ca: str = "") -> ssl.SSLContext:
    """`prefix` is how the names of the files' variables begin."""
    if any("\n" in path or "-----BEGIN" in path for path in (certificate, key, client_ca)):
        # The messages below would repeat it.
        raise SettingsError(f"{prefix}KEY_FILE and the other {prefix} variables take paths, not PEM text")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_TICKET  # A resumed session would outlive the CA that admitted its client.
    context.num_tickets = 0
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise SettingsError(
            f"{prefix}CERT_FILE={certificate} and {prefix}KEY_FILE={key} must be a PEM certificate and its key: {error}"
        ) from None
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(client_ca)
        except OSError as error:
            raise SettingsError(f"{prefix}CLIENT_CA_FILE={client_ca} must hold PEM certificates: {error}") from None
    return context
