"""The variables and keys that users of Hermes's own Feishu adapter already have."""

from collections.abc import Collection
from dataclasses import dataclass, field

from ..kit.builtin import BuiltinSettings
from ..port import NeedsOperator, Setup

DOMAINS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}


@dataclass(frozen=True, slots=True)
class WebhookSettings:
    host: str
    port: int
    path: str
    encrypt_key: str = field(repr=False)
    verification_token: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Settings:
    app_id: str
    app_secret: str = field(repr=False)
    base_url: str
    # Used only if Feishu will not say who the bot is.
    bot_open_id: str
    reactions: bool
    channel_tag: bool
    # None for the long connection.
    webhook: WebhookSettings | None


def read(setup: Setup) -> Settings:
    given = BuiltinSettings(setup, "Feishu")
    for name in ("app_id", "app_secret"):
        if not given.text(name):
            raise NeedsOperator(f"FEISHU_{name.upper()} is not set. Copy it from the app's Credentials page")
    domain = DOMAINS[choice(given, "domain", DOMAINS, "feishu")]
    mode = choice(given, "connection_mode", ("websocket", "webhook"), "websocket")
    return Settings(
        given.text("app_id"),
        given.text("app_secret"),
        (setup.base_url or domain).rstrip("/").removesuffix("/open-apis"),
        given.text("bot_open_id"),
        given.flag("reactions", True),
        given.flag("channel_tag", True),
        _webhook(given) if mode == "webhook" else None,
    )


def choice(given: BuiltinSettings, name: str, choices: Collection[str], default: str) -> str:
    if (word := given.text(name).lower() or default) not in choices:
        raise NeedsOperator(f"FEISHU_{name.upper()} (or extra.{name}) must be one of: {', '.join(choices)}")
    return word


def _webhook(given: BuiltinSettings) -> WebhookSettings:
    key, token = given.text("encrypt_key"), given.text("verification_token")
    if not (key or token):
        raise NeedsOperator(
            "webhook mode needs FEISHU_ENCRYPT_KEY or FEISHU_VERIFICATION_TOKEN, or anyone could post events"
        )
    port = given.text("webhook_port") or "8765"
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise NeedsOperator("FEISHU_WEBHOOK_PORT must be a number from 1 to 65535")
    path = "/" + (given.text("webhook_path") or "feishu/webhook").lstrip("/")
    return WebhookSettings(given.text("webhook_host") or "127.0.0.1", int(port), path, key, token)
