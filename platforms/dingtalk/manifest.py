"""What troupe knows of DingTalk before it connects."""

from ..port import Guarantees, Manifest, Variable

_GUIDE = """\
1. At https://open-dev.dingtalk.com create an internal app, and add a robot to it in Stream mode.
2. Publish it. The client id and secret are under Credentials."""

MANIFEST = Manifest(
    "dingtalk",
    "DingTalk",
    __package__,
    simulator="..simulators.dingtalk:DingTalkSimulator",
    guarantees=Guarantees(stores_before_ack=True),
    variables=(
        Variable("DINGTALK_CLIENT_ID", "Client ID", secret=False, required=True),
        Variable("DINGTALK_CLIENT_SECRET", "Client secret", required=True),
    ),
    chat_reference=r"cid\S+",
    replaces_builtin=True,
    invitation="Add the robot in a group's settings",
    guide=_GUIDE,
    rank=3,
)
