"""The package runs outside the checkout, installed from a wheel or from a git URL."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests import needs

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(tmp_path, source):
    """The dependencies are borrowed from this environment; the product is not."""
    if source == "git" and not (ROOT / ".git").exists():
        needs.lacking("needs a git checkout")
    venv.create(tmp_path / "env", symlinks=True)
    python, pip = tmp_path / "env/bin/python", [sys.executable, "-m", "pip"]
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT)
        [package] = tmp_path.glob("*.whl")
    run(*pip, "--python", python, "install", "--no-deps", package)
    [installed] = tmp_path.glob("env/lib/*/site-packages")
    (installed / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    where = run(python, "-c", "import index; print(index.__file__)", cwd=tmp_path)
    shown = run(tmp_path / "env/bin/dicom-node", "demo", "--out", "reports", cwd=tmp_path)

    assert where.startswith(str(installed))
    assert "Synthetic" in shown and "(opinion) LIDC-IDRI-" in shown
    assert len(list(tmp_path.glob("reports/*.dcm"))) == 2
    models = [path for path in (installed / "index/reference").iterdir() if path.is_file()]
    assert 1e6 < sum(path.stat().st_size for path in models) < 15e6
