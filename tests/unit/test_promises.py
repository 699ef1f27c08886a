"""docs/promises.md names only tests that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_promise_names_a_test_that_exists():
    page = (ROOT / "docs/promises.md").read_text()
    sources = "\n".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert set(re.findall(r"`(test_\w+)`", page)) - set(re.findall(r"def (test_\w+)\(", sources)) == set()

    promises = [row for row in page.splitlines() if row.startswith("| ") and not row.startswith("| Promise |")]
    assert promises and all("`test_" in row for row in promises)
