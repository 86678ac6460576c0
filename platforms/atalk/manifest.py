"""What troupe knows of aTalk before it connects."""

from ..port import Guarantees, Manifest, Variable
from .schemas import TOOLS

_GUIDE = "In the aTalk app, create an agent and issue its activation token. The gateway will spend it."

MANIFEST = Manifest(
    "atalk",
    "aTalk",
    __package__,
    simulator="..simulators.atalk:ATalkSimulator",
    guarantees=Guarantees(stores_before_ack=True, settles_sends=True),
    variables=(
        Variable("ATALK_AGENT_TOKEN", "Activation token (Enter if it is paired, or saved)", credential=True),
        Variable(
            "ATALK_CREDENTIAL_PATH", "Credential file (Enter for the default)", secret=False, credential=True
        ),
        Variable("ATALK_BASE_URL"),
    ),
    defaults={"triggers": {"bots": ["everyone"]}, "max_answer_age_seconds": None, "recording_notice": False},
    tools=TOOLS,
    chat_reference=r"(@|task:|workroom:|dm:)\S+|[0-9a-fA-F-]{36}",
    owns_membership=True,
    paired_file="~/.hermes/atalk/agent-credentials.json",
    guide=_GUIDE,
    rank=6,
)
