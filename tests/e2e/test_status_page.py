"""The status page in Chromium."""

import pytest
from playwright.async_api import expect

from extender.sandbox import objects
from extender.sandbox.kubelet import NEVER
from extender.sandbox.objects import deployment, node
from tests.server.rig import Service, replica
from tests.support.browser import chromium

SECRET = "pod-secret"
MARKUP = "<img src=x onerror=alert(1)></table><script>alert(2)</script>\"'{{7*7}}"

expect.set_options(timeout=20_000)


@pytest.fixture
async def page():
    """Its clock can be wound on. `complaints` has its errors, policy violations among them; `fetched` its requests."""
    async with chromium() as browser:
        page = await browser.new_page()
        page.complaints, page.fetched = [], set()
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("request", lambda request: page.fetched.add(request.url))
        await page.clock.install()
        yield page


async def test_it_follows_a_real_cluster_without_being_reloaded(cluster, page):
    await cluster.add(node("d1", 8, zone="a"))
    evenkeel = await cluster.rebalance(deletion_cost="on", log_level="debug")
    await cluster.deploy("web", 2)
    await cluster.deploy("lonely", 1, containers=[{"name": "a", "image": "a", "env": [{"name": "A", "value": SECRET}]}])
    await cluster.add(deployment("solo", 1, annotations={"evenkeel/rebalance": "surge"}))
    await cluster.ready("solo", 1)
    (solo,) = await cluster.pods("solo")
    await page.goto(evenkeel.url)
    await expect(page.locator("#summary")).to_contain_text("This replica leads")
    await expect(page.locator("#summary")).to_contain_text("Called")
    await expect(page.locator("#notices")).to_contain_text("no node matches a cheap pool")
    await expect(page.locator("#settings .changed", has_text="EVENKEEL_DELETION_COST")).to_contain_text("on")

    cluster.kubelet.delay("solo", ready=NEVER)
    await cluster.add(node("s1", cheap=True, zone="a"), node("s2", cheap=True, zone="b"))
    await cluster.evicted(2)
    await cluster.ready("web", 2)
    await page.clock.fast_forward(3000)
    web = page.locator("#replicas tr", has_text="default/web")
    await expect(web.locator(".cell")).to_have_text(["1", "1", ""])
    await expect(page.locator("#replicas .node")).to_have_text(["s1", "s2", "d1"])
    await expect(page.locator("#moves tr", has_text="in flight")).to_contain_text([f"{objects.name_of(solo)} surge"])
    await expect(page.locator("#moves tr", has_text="landed")).to_have_count(2)
    await expect(page.locator("#stays tr", has_text="default/lonely")).to_contain_text("single replica is an outage")
    await expect(page.locator("#costs tr", has_text="default/web")).to_contain_text("2 of 2")
    await expect(page.locator("#notices")).to_be_hidden()
    assert (page.complaints, page.fetched) == ([], {f"{evenkeel.url}/"})
    shown = await page.content() + evenkeel.log()
    assert SECRET not in shown and cluster.plane.credentials.admin_token not in shown

    await expect(page.locator("#offline")).to_be_hidden()
    evenkeel.kill()
    await page.clock.fast_forward(3000)
    await expect(page.locator("#offline")).to_be_visible()


async def test_names_stay_text_and_the_filter_finds_one_node_of_five_thousand(page):
    service = Service().add(*(node(f"node-{n:04}", cheap=n % 2, zone=f"zone-{n % 3}") for n in range(5000)))
    service.add(*(replica(f"app{n}", f"node-{n:04}") for n in range(1000)), replica("wanted", "node-4321"))
    service.add(node(MARKUP, zone=MARKUP), *(replica(MARKUP, MARKUP, annotations={"evenkeel/x": MARKUP}) for _ in "12"))
    async with service.listen():
        await page.goto(service.url)
        await expect(page.locator("#summary")).to_contain_text("5,001 nodes, 1,003 pods")
        assert await page.locator("*").count() < 4000
        await expect(page.locator("#replicas")).not_to_contain_text("wanted")

        await page.locator("#replicas .node", has_text=MARKUP).get_by_role("link").click()
        await expect(page.get_by_label("Filter")).to_have_value(MARKUP.lower())
        await expect(page.locator("#replicas tbody th")).to_have_text([f"default/{MARKUP}-5d4f"])
        assert (await page.locator("img").count(), await page.locator("script").count()) == (0, 1)

        await page.get_by_label("Filter").fill("NODE-4321")
        await expect(page.locator("#replicas tbody th")).to_have_text(["default/wanted-5d4f"])
        await expect(page.get_by_label("Filter")).to_be_focused()
        assert page.url.endswith("/?q=NODE-4321")

        await page.set_viewport_size({"width": 390, "height": 800})
        assert await page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.complaints == []

        # Were markup ever to get through, the policy would still keep it from running.
        with pytest.raises(Exception, match=r"Trusted|Content Security Policy"):
            await page.add_script_tag(content="document.title = 'taken'")
        assert await page.title() == "Evenkeel"
