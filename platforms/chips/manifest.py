"""What troupe knows of Chips before it connects."""

from ..port import Guarantees, Manifest, Variable

_GUIDE = "In Chips, make a join link for an agent. Start the gateway, which spends it, within 15 minutes."

MANIFEST = Manifest(
    "chips",
    "Chips",
    __package__,
    simulator="..simulators.chips:ChipsSimulator",
    guarantees=Guarantees(
        stores_before_ack=True,
        hears_chatter=True,
        catches_up=True,
        reports_deletions=True,
        settles_sends=True,
    ),
    variables=(
        Variable("CHIPS_JOIN_LINK", "Join link (Enter if it has joined, or is saved)", credential=True),
        Variable("CHIPS_URL", credential=True),
        Variable("CHIPS_HARNESS_ID"),
        Variable("CHIPS_HARNESS_TOKEN", credential=True),
    ),
    defaults={"profile_memory": True, "triggers": {"bots": ["everyone"]}, "recording_notice": False},
    owns_membership=True,
    shows_profiles=True,
    guide=_GUIDE,
    rank=7,
)
