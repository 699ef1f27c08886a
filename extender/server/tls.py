"""Mutual TLS whose certificates can be renewed while we run."""

import logging
import os
import ssl

from extender.errors import SettingsError
from extender.settings import Settings

log = logging.getLogger(__name__)


class MutualTls:
    """Each handshake uses the files as they are then. A half-written renewal leaves the last good ones in force."""

    def __init__(self, settings: Settings) -> None:
        self._files = (settings.tls_cert_file, settings.tls_key_file, settings.tls_client_ca_file)
        self._stamps = self._stat()
        self._current = self._load()
        self.context = self._load()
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

    def _load(self) -> ssl.SSLContext:
        certificate, key, client_ca = self._files
        if any("\n" in path or "-----BEGIN" in path for path in self._files):  # The messages below would repeat it.
            raise SettingsError("EVENKEEL_TLS_KEY_FILE and the other EVENKEEL_TLS_ variables take paths, not PEM text")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        context.options |= ssl.OP_NO_TICKET  # A resumed session would outlive the CA that admitted its client.
        context.num_tickets = 0
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise SettingsError(
                f"EVENKEEL_TLS_CERT_FILE={certificate} and EVENKEEL_TLS_KEY_FILE={key} must be a PEM certificate and "
                f"its key: {error}"
            ) from None
        try:
            context.load_verify_locations(client_ca)
        except OSError as error:
            raise SettingsError(
                f"EVENKEEL_TLS_CLIENT_CA_FILE={client_ca} must hold PEM certificates: {error}"
            ) from None
        return context
