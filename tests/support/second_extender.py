"""Somebody else's extender, whose refusals Evenkeel cannot foresee."""

from aiohttp import web

from tests.support.loopback import LoopbackServer


class SecondExtender(LoopbackServer):
    """Filters out the nodes named in `refuses`. `offers` has the node names of each call."""

    def __init__(self):
        super().__init__()
        self.refuses = set()
        self.offers = []
        self.offered = {}  # The latest, by the pod's name.

    def added_to(self, config):
        # The scheduler calls ignorable extenders last, so only another ignorable one can come after Evenkeel.
        entry = {"urlPrefix": self.url, "filterVerb": "filter", "nodeCacheCapable": True, "ignorable": True}
        return {**config, "extenders": [*config["extenders"], entry]}

    async def handle(self, request):
        asked = await request.json()
        names = self.offered[asked["Pod"]["metadata"]["name"]] = asked["NodeNames"]
        self.offers.append(names)
        return web.json_response(
            {
                "NodeNames": [name for name in names if name not in self.refuses],
                "FailedAndUnresolvableNodes": dict.fromkeys(self.refuses & set(names), "refused by a second extender"),
            }
        )
