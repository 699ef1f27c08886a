"""Serves the page as one document that loads nothing else, and renders it without holding up the scheduler's calls."""

import asyncio
import base64
import functools
import hashlib
from collections import Counter
from importlib import resources
from time import gmtime, monotonic, strftime, time

import jinja2
from aiohttp import web
from markupsafe import Markup

from extender import __version__
from extender.controller.report import Status
from extender.model.units import format_duration
from extender.pacing import Pacer
from extender.server.diagnosis import Diagnosis
from extender.server.status.agenda import Agenda, why_no_plan
from extender.server.status.survey import PROBLEMS_SHOWN, Survey
from extender.settings import VARIABLES, Settings
from extender.state.freshness import Freshness
from extender.state.store import Store
from extender.text import printable

WAITING_AT_MOST = 8
_LONGEST_FILTER = 320
_LONGEST_TEXT = 700
_PAGES_KEPT = 8
_FRESH_FOR = 0.5
_REST = 4  # A page is reused for this many times as long as it took to make.


class StatusPage:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        *,
        freshness: Freshness,
        diagnosis: Diagnosis,
        status: Status,
        pacer: Pacer,
        dead_tasks: list[str],
    ) -> None:
        self._store, self._settings, self._freshness = store, settings, freshness
        self._diagnosis, self._status, self._pacer = diagnosis, status, pacer
        self._pages: dict[str, tuple[float, bytes]] = {}  # By filter: until when it is reused, and the page.
        self._turn, self._waiting = asyncio.Lock(), 0
        style, script = _asset("page.css"), _asset("page.js")
        self._headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
            "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
            "require-trusted-types-for 'script'",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
        self._template = _compiled()
        self._constants = {
            "style": Markup(style),
            "script": Markup(script),
            "version": __version__,
            "settings": settings,
            "defaults": {name: variable.metadata["default"] for name, variable in VARIABLES.items()},
            "pool_name": store.cluster.nodes.kinds.pool_name,
            "on_demand": store.cluster.nodes.on_demand,
            "status": status,
            "dead_tasks": dead_tasks,
        }

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._handle)]

    async def _handle(self, request: web.Request) -> web.Response:
        needle = request.query.get("q", "").strip()[:_LONGEST_FILTER].lower()
        if (page := self._recent(needle)) is None:
            if self._waiting >= WAITING_AT_MOST:
                return web.Response(status=429, text="too many status pages at once\n", headers={"Retry-After": "2"})
            self._waiting += 1
            try:
                async with self._turn:  # One at a time: each would take a slice from every turn of the event loop.
                    page = self._recent(needle) or await self._render_and_keep(needle)
            finally:
                self._waiting -= 1
        return web.Response(body=page, headers=self._headers)

    def _recent(self, needle: str) -> bytes | None:
        until, page = self._pages.get(needle, (0.0, None))
        return page if monotonic() < until else None

    async def _render_and_keep(self, needle: str) -> bytes:
        started = monotonic()
        page = await self.render(needle)
        self._pages.pop(needle, None)
        self._pages[needle] = monotonic() + max(_FRESH_FOR, _REST * (monotonic() - started)), page
        if len(self._pages) > _PAGES_KEPT:
            del self._pages[next(iter(self._pages))]
        return page

    async def render(self, needle: str = "") -> bytes:
        store, freshness, diagnosis = self._store, self._freshness, self._diagnosis
        survey, agenda = Survey(store.cluster, needle), Agenda(self._status, store.cluster, needle)
        await self._pacer.run(survey.steps())
        await self._pacer.run(agenda.steps())
        diagnosis.review(synced=freshness.good_for_placing)
        earlier = [problem for problem in diagnosis.bad_annotations if problem not in survey.bad_annotations]
        pieces = self._template.generate(
            self._constants,
            needle=needle,
            clock=strftime("%H:%M:%S UTC", gmtime()),
            survey=survey,
            agenda=agenda,
            no_plan=why_no_plan(self._status, self._settings),
            last_call=diagnosis.last_call,
            suspects=sorted(store.health.suspects.items())[:PROBLEMS_SHOWN],
            findings=diagnosis.findings,
            bad_namespaces=diagnosis.bad_namespaces[:PROBLEMS_SHOWN],
            earlier_annotations=earlier[-PROBLEMS_SHOWN:],
            placing=freshness.good_for_placing,
            stale_reason=freshness.stale_reason(),
            sources={source.kind.plural: (source, store.size(source.kind)) for source in freshness.sources},
            assumed=len(store.assumptions.open),
            replicas=Counter(store.cluster.replicas_by_pool),
        )
        return "".join([piece async for piece in self._pacer.paced(pieces)]).encode()


@functools.cache
def _compiled() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_as_text, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"ago": _ago, "duration": format_duration, "number": "{:,}".format}
    return environment.from_string(_asset("page.html"))


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _as_text(value: object) -> object:
    """Escaping keeps markup out. This also keeps out endless names, and characters that hide or reorder text."""
    if type(value) is not str:
        return value
    return printable(value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}...")


def _ago(moment: float) -> str:
    seconds = time() - moment
    return "just now" if seconds < 1 else f"{format_duration(seconds if seconds < 600 else seconds // 60 * 60)} ago"
