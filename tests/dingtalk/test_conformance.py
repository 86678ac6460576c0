from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from support import conformance


class TestDingTalk(conformance.ConnectorSuite):
    simulator = DingTalkSimulator
