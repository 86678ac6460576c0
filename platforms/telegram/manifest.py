"""What troupe knows of Telegram before it connects."""

from ..port import Guarantees, Manifest, Variable

_GUIDE = """\
1. Send /newbot to @BotFather, and copy the token.
2. Send it /setprivacy and choose Disable, or the bot hears only commands.
3. Add the bot to its groups. If it was there before step 2, remove it and add it again.
4. Install the extra: pip install 'hermes-troupe[telegram]'"""

MANIFEST = Manifest(
    "telegram",
    "Telegram",
    __package__,
    connector=".lookups:Telegram",
    simulator="..simulators.telegram:TelegramSimulator",
    guarantees=Guarantees(hears_chatter=True),
    variables=(Variable("TELEGRAM_BOT_TOKEN", "Bot token", required=True),),
    wraps="plugins.platforms.telegram.adapter",
    shim=".telegram:TelegramShim",
    replaces_builtin=True,
    invitation="Add the bot to a group",
    guide=_GUIDE,
    id_pattern=r"-?\d+",
    rank=8,
)
