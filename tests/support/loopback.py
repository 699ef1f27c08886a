"""An aiohttp server on loopback for the length of an `async with`."""

import ssl

from aiohttp import web

from extender.sandbox.processes import free_port


def serving_tls(plane):
    """A certificate for loopback that the sandbox's clients trust."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.credentials.cert_file, plane.credentials.key_file)
    return tls


class LoopbackServer:
    """Subclasses define `handle(request)`."""

    def __init__(self, tls=None):
        self._tls = tls
        self._port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._port}"

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=self._tls).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
