import json

from extender.cli import main


def test_a_snapshot_written_by_hand_is_planned_and_its_gaps_are_named(tmp_path, capsys):
    def item(kind, name, meta=None, **rest):
        return {"kind": kind, "metadata": {"name": name, **(meta or {})}, **rest}

    owned = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "controller": True}]}
    items = [
        *(item("Node", name, status={"allocatable": {"cpu": 4}}) for name in ("n1", "n2")),
        *(item("Pod", name, owned, spec={"nodeName": "n1"}, status={"phase": "Running"}) for name in "ab"),
        item("ReplicaSet", "web", {"generation": 2}, spec={"replicas": 2}, status={"replicas": 2}),
    ]
    (tmp_path / "sketch.json").write_text(json.dumps(items))

    assert main(["plan", str(tmp_path / "sketch.json"), "-o", "json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert [(move["from"], move["to"]) for move in plan["moves"]] == [("n1", "n2")]
    assert sum(note.startswith("assumed that") for note in plan["notes"]) == 4
