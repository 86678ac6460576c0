"""What troupe knows of Mattermost before it connects."""

from ..port import Guarantees, Manifest, Variable

_GUIDE = """\
1. Under Integrations, add a bot account, and copy its token.
2. Add the bot to the team, and to its channels.
3. Install the extra: pip install 'hermes-troupe[mattermost]'"""

MANIFEST = Manifest(
    "mattermost",
    "Mattermost",
    __package__,
    connector=".lookups:Mattermost",
    simulator="..simulators.mattermost:MattermostSimulator",
    guarantees=Guarantees(hears_chatter=True, reports_deletions=True),
    variables=(
        Variable("MATTERMOST_URL", "Server (https://...)", secret=False, required=True),
        Variable("MATTERMOST_TOKEN", "Bot token", required=True),
    ),
    wraps="plugins.platforms.mattermost.adapter",
    shim=".mattermost:MattermostShim",
    replaces_builtin=True,
    invitation="Add the bot to a channel",
    guide=_GUIDE,
    id_pattern=r"[a-z0-9]{26}",
    rank=10,
)
