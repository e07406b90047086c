import shutil
import subprocess
import sys

import dicom_node
import index
from benchmarks.dask_cluster import cluster
from dicom_node.service.pipeline.cluster import is_private
from tests import hospital, needs, wire


def exported(node):
    """Without the columns that hold aliases, whose key is each site's own."""
    rows = []
    for kind in ("nodule", "radiograph"):
        node.api.export(node.folder / "out.csv", kind)
        lines = (node.folder / "out.csv").read_text().splitlines()
        rows += sorted(line.split(",", 2)[2] for line in lines)
    return rows


def test_a_cluster_that_loses_a_worker_builds_the_same_index_as_local_processes(tmp_path):
    inputs = [
        hospital.some_rows(tmp_path, "nodules", 8),
        hospital.some_rows(tmp_path, "radiographs", 50),
    ]
    inputs.append(
        hospital.saved(tmp_path / "dicom", *hospital.marked_ct("P"), hospital.radiograph("Q"))
    )
    local, remote = (hospital.Installation(tmp_path / name) for name in ("local", "remote"))
    local.run("import", *inputs)
    with cluster(tmp_path, needs.free_port(), 2) as (address, workers):
        importing = remote.start("import", *inputs, "--scheduler", address)
        needs.wait_for(lambda: remote.api.status()["cases"]["nodule"] > 0, 300)
        assert remote.api.status()["cases"]["radiograph"] < 51
        workers[0].kill()
        assert importing.wait(600) == 0, remote.log.read_text()
        assert exported(remote) == exported(local)
        assert len(exported(local)) == 94 + 51 + 2
        remote.run("reindex", "--scheduler", address)
        assert exported(remote) == exported(local)


def test_a_worker_with_other_feature_code_is_refused(tmp_path):
    for package in (dicom_node, index):
        shutil.copytree(package.__path__[0], tmp_path / "other" / package.__name__)
    with (tmp_path / "other/index/nodules/features/names.py").open("a") as file:
        file.write('DESCRIPTOR = "another"\n')
    node = hospital.Installation(tmp_path)
    with cluster(tmp_path, needs.free_port(), 1, {"PYTHONPATH": str(tmp_path / "other")}) as (
        address,
        _,
    ):
        refusal = node.run("reindex", "--scheduler", address, succeeds=False).stderr
    assert "other models or feature code" in refusal


def test_a_cluster_over_tls_evaluates_as_local_processes_do(tmp_path):
    tls, table = wire.self_signed(tmp_path), hospital.some_rows(tmp_path, "radiographs", 10)
    files = {name: str(getattr(tls, name)) for name in ("certificate", "key", "ca")}
    node = hospital.Installation(tmp_path / "node", tls=files)
    stranger = hospital.Installation(tmp_path / "stranger")
    with cluster(tmp_path, needs.free_port(), 1, tls=tls) as (address, _):
        remote = node.run("evaluate", table, "--json", "--scheduler", address).stdout
        refusal = stranger.run("reindex", "--scheduler", address, succeeds=False).stderr
    assert remote == node.run("evaluate", table, "--json").stdout
    assert "gabor-radon" in remote
    assert "needs certificate, key and ca" in refusal


def test_only_loopback_may_do_without_tls():
    assert all(
        map(is_private, ["tcp://127.0.0.1:1", "localhost:1", "[::1]:1", "tls://cluster.invalid:1"])
    )
    assert not any(
        map(is_private, ["tcp://cluster.invalid:1", "192.0.2.1:1", "127.0.0.1.invalid:1", ""])
    )


def test_without_a_scheduler_dask_is_not_imported(tmp_path):
    program = "import sys, dicom_node; dicom_node.Node(data_dir=sys.argv[1]).add(sys.argv[2]);"
    program += "assert not {'dask', 'distributed'} & set(sys.modules)"
    picture = hospital.saved(tmp_path / "in", hospital.radiograph("P"))
    subprocess.run([sys.executable, "-c", program, tmp_path / "data", picture], check=True)
