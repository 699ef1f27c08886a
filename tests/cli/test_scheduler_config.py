"""The end-to-end tests run the real scheduler on `scheduler_config`. These check that the command prints the same."""

import pytest
import yaml

from extender.scheduler_config import scheduler_config


def test_by_default_it_fails_open_and_sees_every_node(evenkeel):
    config = yaml.safe_load(evenkeel("scheduler-config").out)
    assert config == scheduler_config()
    (extender,) = config["extenders"]
    assert (config["kind"], config["percentageOfNodesToScore"]) == ("KubeSchedulerConfiguration", 100)
    assert extender["urlPrefix"] == "http://127.0.0.1:8888"
    assert extender["ignorable"] and extender["nodeCacheCapable"] and "bindVerb" not in extender


def test_a_second_scheduler_gets_a_lease_of_its_own_and_tls(evenkeel):
    flags = "--url https://evenkeel.example:8443/ --scheduler-name mine --tls-dir /tls --kubeconfig /k".split()  # noqa: SIM905
    config = yaml.safe_load(evenkeel("scheduler-config", *flags).out)
    assert config["profiles"] == [{"schedulerName": "mine"}]
    assert config["leaderElection"]["resourceName"] == "mine"
    assert config["clientConnection"] == {"kubeconfig": "/k"}
    assert config["extenders"][0]["urlPrefix"] == "https://evenkeel.example:8443"
    assert config["extenders"][0]["tlsConfig"]["keyFile"] == "/tls/tls.key"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--url", "127.0.0.1:8888"], "is not a URL"),
        (["--url", "http://host:99999"], "is not a URL"),
        (["--lease", "name"], "is not NAMESPACE/NAME"),
        (["--tls-dir", "/tls"], "needs an https:// --url"),
    ],
)
def test_a_wrong_flag_prints_no_configuration(evenkeel, flags, cause):
    status, out, err = evenkeel("scheduler-config", *flags)
    assert (status, out) == (2, "") and cause in err
