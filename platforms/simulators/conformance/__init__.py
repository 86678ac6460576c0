"""What every connector must do, tried against its simulator. It needs the extra `test`.

    class TestSlack(conformance.ConnectorSuite):
        manifest = MANIFEST
        simulator = SlackSimulator

Run pytest with `trio_mode = true`. A test is skipped where the simulator's `features` lack what it needs,
or the manifest does not guarantee it.
"""

try:
    import pytest
except ImportError:
    raise ImportError("the conformance suite needs: pip install 'hermes-troupe[test]'") from None

pytest.register_assert_rewrite(f"{__name__}.suite")

from .link import PATIENCE, RecordingLink, until  # noqa: E402
from .rig import Rig  # noqa: E402
from .suite import AWKWARD, PICTURE, PINGS, ConnectorSuite  # noqa: E402

__all__ = ["AWKWARD", "PATIENCE", "PICTURE", "PINGS", "ConnectorSuite", "RecordingLink", "Rig", "until"]
