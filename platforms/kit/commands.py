"""How people call on the bot: by a mention, or with "!" where an app takes a leading slash for itself."""

_NAMES = """
    agents approvals approve background bg blueprint bp branch btw bundles busy codex-runtime codex_runtime
    commands compact compress context ctx curator debug deny diff egress fast footer fork goal hb heartbeat
    help init insights kanban learn login loop memory moa model new pause personality plan platform
    proactive profile q queue reasoning refine reload-mcp reload-skills reload_mcp reload_skills reset
    restart resume retry review rollback s save sessions set-home sethome skills start status steer stop
    subgoal suggest suggestions tasks title topic topup undo update usage v verbose version voice whoami
    yolo
"""
# Only these follow a "!", so that "!important" stays a remark.
KNOWN = frozenset(["tag", *_NAMES.split()])


def typed(text: str) -> str:
    """`!stop` is `/stop`."""
    return f"/{text[1:]}" if text.startswith("!") and starts_with_command(text[1:]) else text


def starts_with_command(text: str) -> bool:
    return bool(text[:1].strip()) and text.split(maxsplit=1)[0].lower() in KNOWN


def our_mention(before: str, name: str) -> str:
    """What stands for a mention of the bot after these words. One that only calls it leaves nothing."""
    if not before.strip() or before.lstrip().startswith(("/", "!")):
        return ""
    return f"@{name} (you)" if name else "you"
