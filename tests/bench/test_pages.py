"""Reading a page one object at a time gives what decoding it whole does."""

import json

import pytest

from extender.errors import ApiError
from extender.kube.client import split_page

META = {"resourceVersion": "7", "continue": "next"}
POD = {"metadata": {"name": "a"}, "spec": {}}
NESTED = {"metadata": {"name": "b"}, "spec": {"volumeClaimTemplates": [POD, POD], "items": []}}
QUOTING = {"metadata": {"annotations": {"last-applied": '"items":[{},{"metadata":{}}]}'}}}


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


@pytest.mark.parametrize("encode", [compact, lambda value: json.dumps(value, indent=1).encode()])
@pytest.mark.parametrize("order", [("metadata", "items"), ("items", "metadata"), ("metadata", "items", "more")])
@pytest.mark.parametrize(
    "items",
    [None, [], [POD], [POD, QUOTING, POD], [POD, NESTED, POD], [POD, None, 3, POD], [POD, {"big": 10**400}, POD]],
)
def test_a_page_gives_the_same_objects_however_it_is_laid_out(encode, order, items):
    fields = {"metadata": META, "items": items, "more": [POD, POD]}
    meta, found = split_page(encode({key: fields[key] for key in order}), "not a list")
    assert (meta, list(found)) == (META, items or [])


@pytest.mark.parametrize("page", [b"<html>", b"[]", b"{}", compact({"metadata": META, "items": [POD, POD]})[:-3]])
def test_what_is_not_a_whole_list_is_an_error(page):
    with pytest.raises(ApiError, match="not a list"):
        list(split_page(page, "not a list")[1])
