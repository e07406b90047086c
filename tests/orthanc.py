"""Tests against a real Orthanc.

    @orthanc.isolated
    def test_something(tmp_path):
        with orthanc.running(tmp_path / "pacs", node_port=11112):
            orthanc.rest("/modalities/node/echo", {})

An isolated test runs again in a process of its own, in a network namespace that has only loopback.
There it starts the node and DCMTK as any test does, and fixed ports cannot clash with another's.
"""

import functools
import http.client
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.orthanc import is_isolated, isolate, orthanc
from tests import needs

PORT, HTTP_PORT = 4242, 8042


def isolated(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if is_isolated():
            test(*arguments, **fixtures)
            return
        for name in ("unshare", "ip"):
            needs.program(name)
        if subprocess.run(isolate(["true"]), capture_output=True).returncode:
            needs.lacking("needs leave to make a network namespace")
        this = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
        done = subprocess.run(
            isolate([sys.executable, "-m", "pytest", "-qrs", "-p", "no:cacheprovider", this]),
            cwd=Path(__file__).parents[1],
            env={key: text for key, text in os.environ.items() if not key.startswith("PYTEST_")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        if "1 passed" not in done.stdout:
            needs.lacking(done.stdout)

    return run


def running(folder, node_port=11112, **settings):
    """Orthanc, with its REST API, knowing the node's titles as node, similar and similar_sr."""
    needs.program("Orthanc")
    titles = {"node": "DICOM_NODE", "similar": "SIMILAR", "similar_sr": "SIMILAR_SR"}
    modalities = {name: [title, "127.0.0.1", node_port] for name, title in titles.items()}
    ours = {"HttpServerEnabled": True, "HttpPort": HTTP_PORT, "DicomModalities": modalities}
    return orthanc(folder, PORT, **(ours | settings))


def rest(path, body=None):
    """GET, or POST of bytes or JSON. The answer is decoded if it is JSON."""
    assert is_isolated()
    content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    connection = http.client.HTTPConnection("127.0.0.1", HTTP_PORT, timeout=120)
    try:
        connection.request("GET" if body is None else "POST", path, content)
        response = connection.getresponse()
        answer = response.read()
    finally:
        connection.close()
    assert response.status == 200, answer
    return json.loads(answer) if "json" in response.getheader("Content-Type", "") else answer
