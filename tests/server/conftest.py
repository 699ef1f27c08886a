import pytest

from extender.sandbox.objects import node
from tests.server.rig import Service


@pytest.fixture
def service():
    return Service().add(node("s1", cheap=True), node("s2", cheap=True), node("d1"))


@pytest.fixture
async def caller(service):
    async with service.listen() as caller:
        yield caller
