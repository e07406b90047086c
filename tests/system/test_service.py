"""The unit file, and the node's side of systemd's protocol."""

import os
import socket
import sys
from pathlib import Path

from tests import hospital, needs, wire

UNIT = Path(__file__).parents[2] / "systemd/dicom-node.service"


def test_the_unit_verifies_and_is_well_sandboxed(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(
        UNIT.read_text().replace("/opt/dicom-node/bin", str(Path(sys.executable).parent))
    )
    verified = wire.run("systemd-analyze", "verify", unit)
    assert (verified.returncode, UNIT.name in verified.stdout) == (0, False), verified.stdout
    scored = wire.run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert scored.returncode == 0, scored.stdout


def test_the_node_reports_ready_alive_and_stopping_and_drains_a_transfer(tmp_path):
    node = hospital.Installation(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0dicom-node-test-{node.port}")
        manager.settimeout(60)
        variables = {"NOTIFY_SOCKET": f"@dicom-node-test-{node.port}", "WATCHDOG_USEC": "300000"}
        with node.serving(env=os.environ | variables):
            assert [manager.recv(64), manager.recv(64)] == [b"READY=1", b"WATCHDOG=1"]
            assert "already serving" in node.run("serve", succeeds=False).stderr
            images = [hospital.radiograph("P", seed=seed) for seed in range(2)]
            with node.associate([images[0].SOPClassUID]) as association:
                assert association.send_c_store(images[0]).Status == 0
                node.process.terminate()
                needs.wait_for(lambda: manager.recv(64) == b"STOPPING=1")
                assert association.send_c_store(images[1]).Status == 0
    assert node.api.status()["instances"] == 2
