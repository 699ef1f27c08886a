"""The status page at `/`.

Each view is gathered from the live cache in small steps, and the cache changes between them. So each loop walks a copy
of the keys, and a step looks its object up again. A page may mix moments that are a fraction of a second apart.
"""

from extender.server.status.page import StatusPage
from extender.server.status.sources import Sources

__all__ = ["Sources", "StatusPage"]
