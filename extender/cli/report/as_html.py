"""The report as one page that loads nothing and runs nothing. It looks like the status page, whose style it shares."""

from datetime import UTC, datetime
from importlib import resources

import jinja2
from markupsafe import Markup

from extender import __version__
from extender.cli.report import detail, overview
from extender.cli.report.contents import Report
from extender.planning.savings import cost_of
from extender.text import printable


def as_html(report: Report) -> str:
    """In ASCII, so that no shell or mail program can get its encoding wrong."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "hourly": overview.hourly,
        "monthly": overview.monthly,
        "cost": cost_of,
        "number": "{:,}".format,
    }
    page = environment.from_string(_asset("cli/report/page.html")).render(
        report=report,
        overview=overview,
        detail=detail,
        style=Markup(_asset("server/status/page.css") + _asset("cli/report/page.css")),
        version=__version__,
        made=f"{datetime.fromtimestamp(report.seen.inputs.now, UTC):%Y-%m-%d %H:%M} UTC",
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _asset(path: str) -> str:
    return resources.files("extender").joinpath(*path.split("/")).read_text(encoding="utf-8")
