"""The faulty proxy, with what a chaos run adds to it."""

import random
import re
from time import monotonic

from aiohttp import web

from tests.support.proxy import ApiProxy


class ChaosProxy(ApiProxy):
    """Answers 500 to `failing_share` of the requests; half of the writes among them take effect all the same.

    `checked_at` has, for each pod that Evenkeel asked to evict, when it had last read that pod's workload.
    """

    def __init__(self, plane, seed):
        super().__init__(plane)
        self.failing_share = 0
        self.failed = 0
        self.checked_at = {}
        self._read_at = {}
        self._random = random.Random(seed)

    async def handle(self, request):
        if app := re.search(r"[a-z]+-\d+", request.query.get("labelSelector", "")):
            self._read_at[app[0]] = monotonic()
        elif eviction := re.search(r"/pods/(([a-z]+-\d+)-[^/]+)/eviction$", request.path):
            self.checked_at[eviction[1]] = self._read_at.get(eviction[2], monotonic())
        if self._random.random() >= self.failing_share:
            return await super().handle(request)
        self.failed += 1
        if request.method != "GET" and self._random.random() < 0.5:
            await super().handle(request)
        return web.Response(status=500, text="injected")
