"""The conformance suite's link, under a short name."""

from hermes_troupe.platforms.simulators.conformance.link import PATIENCE, Receipt, RecordingLink, until

__all__ = ["PATIENCE", "Receipt", "RecordingLink", "until"]
