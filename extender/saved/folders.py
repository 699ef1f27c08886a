"""The files of a folder such as `kubectl cluster-info dump --output-directory` or a support bundle writes."""

import os
import re
from collections.abc import Iterator
from typing import NoReturn

_LOG = re.compile(r"\.log(\.|$)|(^|[-_.])logs?\.(txt|json)$", re.IGNORECASE)
_OF_OBJECTS = re.compile(r"\.(json|ya?ml)(\.|$)", re.IGNORECASE)


def files_in(folder: str) -> Iterator[str]:
    """In a fixed order, without hidden folders. Raises `OSError`."""

    def fail(error: OSError) -> NoReturn:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from filter(os.path.isfile, (os.path.join(parent, name) for name in sorted(names)))


def is_log(path: str) -> bool:
    """A log may quote objects, as they were at some other time."""
    return bool(_LOG.search(os.path.basename(path)))


def promises_objects(path: str) -> bool:
    return bool(_OF_OBJECTS.search(os.path.basename(path)))
