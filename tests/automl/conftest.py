import pytest

# A job is named by its function, so the search must have the real ones before they are patched.
import runexp.automl.auto  # noqa: F401


@pytest.fixture(autouse=True)
def _quick_timing(monkeypatch):
    """Timing the machine takes a second. The Ctrl-C test and the tutorial's still do it."""
    machine = {"speed": 1e11, "gpu": False, "device": "CPU"}
    monkeypatch.setattr("runexp.automl.timing.time_machine", lambda _: machine)
    monkeypatch.setattr("runexp.automl.timing.MOST_STEPS", 3)
