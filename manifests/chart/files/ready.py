"""A readiness probe for Evenkeel and the kube-scheduler beside it, of any version."""

import ssl
import sys
from http.client import HTTPConnection, HTTPSConnection


def get(connection: HTTPConnection, path: str, headers: dict[str, str]) -> tuple[int, str]:
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


evenkeel_port, scheduler_port, token_file = sys.argv[1:]
status, text = get(HTTPConnection("127.0.0.1", int(evenkeel_port), timeout=3), "/readyz", {})
if status != 200:
    sys.exit(text)

tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE  # It is in this pod, and signs its own certificate.
scheduler = HTTPSConnection("127.0.0.1", int(scheduler_port), timeout=3, context=tls)
status, text = get(scheduler, "/readyz", {})
if status == 404:
    # Before 1.31. It joins the election, and so exports this metric, only once its caches have synced.
    with open(token_file) as token:
        status, text = get(scheduler, "/metrics", {"Authorization": f"Bearer {token.read().strip()}"})
    if status == 200 and "leader_election_master_status{" not in text:
        sys.exit("kube-scheduler has not synced its caches; its log says why")
if status != 200:
    sys.exit(f"kube-scheduler answered {status}: {text}")
