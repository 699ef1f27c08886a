"""The status page at `/`: `survey` and `agenda` gather what it shows, and `page` serves it."""

from extender.server.status.page import StatusPage

__all__ = ["StatusPage"]
