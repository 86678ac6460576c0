"""How a platform describes itself. Every start of Hermes reads this, so a manifest imports little."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple


class Variable(NamedTuple):
    """An environment variable. `troupe setup` asks its question; with none, it saves what is set."""

    name: str
    question: str = ""
    secret: bool = True
    required: bool = False
    # Though not required, it says which bot this is, so no other profile may inherit it.
    credential: bool = False


class Option(NamedTuple):
    """A key of the platform's own in the troupe block. With `help`, `troupe setup` has a flag for it."""

    key: str
    help: str = ""
    metavar: str = "VALUE"
    question: str = ""


class Guarantees(NamedTuple):
    """What members can count on. The conformance suite tries those that are claimed, and skips the rest."""

    # Nothing is acknowledged before it is stored, so a crash loses no message.
    stores_before_ack: bool = False
    # It hears messages that do not address the bot.
    hears_chatter: bool = False
    # It reads what was said while the gateway was stopped.
    catches_up: bool = False
    reports_deletions: bool = False
    # It can find out whether a send with an unknown outcome arrived.
    settles_sends: bool = False

    @property
    def lacking(self) -> tuple[str, ...]:
        return tuple(name for name, holds in self._asdict().items() if not holds)


class Manifest(NamedTuple):
    # Its key under `platforms` in config.yaml.
    name: str
    label: str
    # The manifest's `__package__`, from which the references below start.
    package: str | None
    # `build(setup, link) -> Connector`, imported on first use. It may live in any package.
    connector: str = ".connector:build"
    # A `Simulator`, for `troupe demo`.
    simulator: str = ""
    guarantees: Guarantees = Guarantees()

    variables: Sequence[Variable] = ()
    options: Sequence[Option] = ()
    # Where its troupe block starts from, if not from the usual defaults.
    defaults: Mapping[str, Any] = {}
    # The schemas of the tools that its connector runs: see `OffersTools`.
    tools: Sequence[Mapping[str, Any]] = ()

    # For `troupe setup`: how to get the credentials, and how the bot gets into a chat.
    guide: str = ""
    invitation: str = "Add the bot to a chat"
    # Other names that it takes there, each with the variables that it sets.
    aliases: Mapping[str, Mapping[str, str]] = {}
    # What the ids of its chats and people look like, where setup cannot look up every name.
    id_pattern: str = ".+"
    # Its place in lists, the lowest first.
    rank: int = 100

    # A pattern for the ways to name a chat after `hermes send --to` that Hermes does not know by itself.
    chat_reference: str = ""
    # What people type before a command. Some apps keep a leading slash for themselves.
    command_prefix: str = "/"
    # Names the chat for cron's results, if <NAME>_HOME_CHANNEL does not.
    home_variable: str = ""
    # Hermes has an adapter of the same name, whose users keep their other chats.
    replaces_builtin: bool = False
    # The module of the Hermes plugin whose adapter does the talking, and the `Shim` that reads its messages.
    # A shim that begins with a dot is in `runtime.hermes.wrapped`. `connector` then only checks and looks up.
    wraps: str = ""
    shim: str = ""
    # The service decides who is in a chat, so any one credential switches it on and every chat is enabled.
    owns_membership: bool = False
    # So does this file, which holds an earlier pairing and does not move with HERMES_HOME.
    paired_file: str = ""
    # The service shows Hermes's profiles as agents. In a gateway, `build` also gets their host.
    shows_profiles: bool = False

    @property
    def credentials(self) -> list[str]:
        return [each.name for each in self.variables if each.required or each.credential]

    @property
    def tool_names(self) -> frozenset[str]:
        return frozenset(tool["name"] for tool in self.tools)

    def load(self, reference: str) -> Any:
        """Import what `module:name` refers to."""
        module, _, name = reference.partition(":")
        return getattr(import_module(module, self.package), name)

    def build(self, *arguments: Any) -> Any:
        """Make its connector from a `Setup` and a `Link`."""
        return self.load(self.connector)(*arguments)
