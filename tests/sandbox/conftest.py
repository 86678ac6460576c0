import shutil

import pytest


def pytest_itemcollected(item):
    reason = "bubblewrap is not installed, so the sandbox is not tested"
    item.add_marker(pytest.mark.skipif(not shutil.which("bwrap"), reason=reason))
