"""A conformance kit for plugins, to call from pytest.

@pytest.mark.parametrize("check", runexp.testing.CHECKS)
def test_my_head(check):
    check(runexp.testing.Subject(head="mine"))
"""

from runexp.testing.checks import CHECKS
from runexp.testing.subject import Subject

__all__ = ["CHECKS", "Subject"]
