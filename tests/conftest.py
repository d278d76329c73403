"""Real parts as fixtures. A test skips where its part is missing, and a skip fails in CI."""

import logging
import os
import shutil
import subprocess

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from rig import DATA, ROOT
from rig.broker import Mosquitto

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def log_level():
    """A command that runs in this process sets it."""
    logging.getLogger("seatrue").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def program():
    """The path of a program on PATH."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the real data is not in {DATA}; set SEATRUE_DATA")
    return DATA


@pytest.fixture
def broker(program, tmp_path):
    program("mosquitto")
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture(scope="session")
def micropython(program):
    """Run MicroPython with these arguments, and return what it printed."""
    binary = program("micropython")
    path = os.pathsep.join([".frozen", str(ROOT / "shared"), str(ROOT / "edge")])

    def run(*arguments):
        done = subprocess.run(
            [binary, *map(str, arguments)],
            env={"MICROPYPATH": path},
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    return run


@pytest.fixture(scope="session")
def cli():
    """Run `seatrue` in this process and return its output. Errors are raised."""
    from seatrue.cli import seatrue

    def run(*arguments):
        result = CliRunner().invoke(seatrue, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run
