from hermes_troupe.platforms.simulators.feishu import FeishuSimulator
from support import conformance


class TestFeishu(conformance.ConnectorSuite):
    simulator = FeishuSimulator
