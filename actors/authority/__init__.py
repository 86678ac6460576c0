"""Mandate decisions, the gate and approvals."""
