"""What troupe knows of LINE before it connects."""

from ..port import Guarantees, Manifest, Option

_GUIDE = """\
1. Install chatmux (https://github.com/echoedinvoker/chatmux), start it, and log in to LINE there.
2. To keep it running, see `troupe service chatmux --help`.
LINE starts in observe mode, where nothing is ever sent. `--mode active` lets the bot answer."""

MANIFEST = Manifest(
    "line_user",
    "LINE",
    __package__,
    simulator="..simulators.line:LineSimulator",
    guarantees=Guarantees(
        stores_before_ack=True, hears_chatter=True, catches_up=True, reports_deletions=True
    ),
    options=(
        Option(
            "self_id",
            "the account's own id",
            "ID",
            "The account's own id, as chatmux gives it (line:u...; Enter if unknown)",
        ),
        Option("chatmux_db", "chatmux's database, for mentions", "PATH"),
        Option("sends_per_minute"),
    ),
    defaults={"mode": "observe"},
    aliases={"line": {}},
    invitation="Write in a LINE chat, so that chatmux knows of it",
    guide=_GUIDE,
    rank=5,
)
