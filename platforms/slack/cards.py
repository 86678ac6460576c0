"""Posts with buttons, as Block Kit that slack-sdk builds and checks. It is slow to import, so import late."""

from typing import Any

from slack_sdk.models import blocks

from ..kit import markdown
from ..port import ApprovalCard, QuestionCard
from .render import mrkdwn
from .wire import APPROVE, CHOOSE, DENY

_Button = blocks.ButtonElement


def card_blocks(text: str, card: ApprovalCard | QuestionCard, greeting: str) -> list[dict[str, Any]]:
    """Blocks hide a post's own text, so they repeat it."""
    room = blocks.SectionBlock.text_max_length - len(greeting)
    parts = markdown.split(text, room, lambda part: len(mrkdwn(part)))
    shown = [_section(mrkdwn(part) if n else greeting + mrkdwn(part)) for n, part in enumerate(parts)]
    if isinstance(card, ApprovalCard):
        buttons = [
            _button(APPROVE, card.approve_label, card.id, "primary"),
            _button(DENY, card.deny_label, card.id, "danger"),
        ]
    else:
        options = [each for each in card.options if each.strip()][: blocks.ActionsBlock.elements_max_length]
        buttons = [_button(f"{CHOOSE}{n}", option, option) for n, option in enumerate(options)]
    if buttons:
        shown.append(blocks.ActionsBlock(block_id=card.id, elements=buttons))
    return [block.to_dict() for block in shown]


def _section(text: str) -> blocks.Block:
    # Without `verbatim`, Slack turns a bare @here into a ping.
    return blocks.SectionBlock(text=blocks.MarkdownTextObject(text=text, verbatim=True))


def _button(action: str, label: str, value: str, style: str | None = None) -> _Button:
    if len(label) > _Button.text_max_length:
        label = label[: _Button.text_max_length - 1] + "…"
    text = blocks.PlainTextObject(text=label, emoji=False)
    return _Button(action_id=action, text=text, value=value[: _Button.value_max_length], style=style)
