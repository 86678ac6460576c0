from hermes_troupe.platforms.simulators.slack import SlackSimulator
from support import conformance


class TestSlack(conformance.ConnectorSuite):
    simulator = SlackSimulator
