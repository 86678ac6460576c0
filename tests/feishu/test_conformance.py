import pytest
from hermes_troupe.platforms.feishu import history
from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from support import conformance, past


class TestFeishu(conformance.ConnectorSuite, past.PastSuite):
    simulator = FeishuSimulator

    @pytest.fixture
    def short_pages(self, monkeypatch):
        monkeypatch.setattr(history, "PAGE", 2)
