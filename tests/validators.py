"""Other people's DICOM validators. Each gives its list of errors, and fails if it did not run."""

import subprocess
from pathlib import Path

from tests import needs

PIXELMED = Path("/usr/share/java/pixelmed.jar")
_NO_XPATH_LIMITS = [f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprOp", "ExprGrp", "TotalOp")]


def _run(program, *arguments):
    command = [needs.program(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    return done.returncode, (done.stdout + done.stderr).splitlines()


def dciodvfy_errors(path):
    status, lines = _run("dciodvfy", path)
    errors = [line for line in lines if line.startswith(("Error", "Abort")) or " - Error" in line]
    assert lines, "dciodvfy did not name the IOD"
    return errors or ([f"exit status {status}"] if status else [])


def dsrdump_errors(path):
    status, lines = _run("dsrdump", path)
    errors = [line for line in lines if line.startswith(("E:", "F:"))]
    return errors or ([f"exit status {status}"] if status else [])


def pixelmed_errors(path):
    """The only one that checks templates. It takes up to 20 s, and exits 0 whatever it finds."""
    if not PIXELMED.exists():
        needs.lacking("needs PixelMed (the package libpixelmed-java)")
    validator = "com.pixelmed.validate.DicomSRValidator"
    options = ["-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", *_NO_XPATH_LIMITS]
    _, lines = _run("java", *options, "-cp", PIXELMED, validator, path)
    assert "IOD validation complete" in lines, lines
    return [line for line in lines if line.startswith("Error")]
