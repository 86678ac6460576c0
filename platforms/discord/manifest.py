"""What troupe knows of Discord before it connects."""

from ..port import Guarantees, Manifest, Variable

_GUIDE = """\
1. At https://discord.com/developers/applications, make an application. Under Bot, copy its token.
2. On that page, switch on the Message Content intent.
3. Under OAuth2, invite it with the scope `bot`, and these permissions: View Channels, Send Messages,
   Send Messages in Threads, Attach Files, Read Message History.
4. Install the extra: pip install 'hermes-troupe[discord]'"""

MANIFEST = Manifest(
    "discord",
    "Discord",
    __package__,
    connector=".lookups:Discord",
    simulator="..simulators.discord:DiscordSimulator",
    guarantees=Guarantees(hears_chatter=True, reports_deletions=True),
    variables=(Variable("DISCORD_BOT_TOKEN", "Bot token", required=True),),
    wraps="plugins.platforms.discord.adapter",
    shim=".discord:DiscordShim",
    replaces_builtin=True,
    invitation="Invite the bot to a server",
    guide=_GUIDE,
    id_pattern=r"\d+",
    rank=9,
)
