"""Everything that `troupe doctor` looks at, section by section."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from ....platforms.port import Finding
from ....platforms.registry import MANIFESTS, PROBLEMS
from ...core.config import BadConfig, Config, PlatformConfig, read
from ...sandbox import checks
from ...tam import shared_memory
from . import files, gateway, mistakes, probe

Section = tuple[str, list[Finding]]


async def examine(home: Path, online: bool) -> AsyncIterator[Section]:
    try:
        config = read(home)
    except BadConfig as problem:
        yield (
            "Config",
            [Finding("error", str(problem), "Correct the file, or run `troupe setup` to make one.")],
        )
        return
    left_out = [Finding("warning", problem, "Upgrade or uninstall its package.") for problem in PROBLEMS]
    yield "Config", [*mistakes.in_config(config), *left_out]
    yield "Files", list(files.examine(config))
    said: set[str] = set()
    for name, platform in config.platforms.items():
        findings = await _platform(name, platform, config, online)
        said.update(finding.what for finding in findings)
        yield MANIFESTS[name].label, findings
    if online:
        yield "TAM", await shared_memory.check(home, config.env)
    yield "Gateway", await gateway.examine(config, said)
    yield "Hermes", list(_hermes(config))


async def _platform(
    name: str, platform: PlatformConfig | BadConfig, config: Config, online: bool
) -> list[Finding]:
    if isinstance(platform, BadConfig):
        return [Finding("error", str(platform), "Correct that in config.yaml. Until then it stays stopped.")]
    settings = platform.policy.settings
    tried = (
        await probe.check(name, platform.setup, settings.enabled_chats, platform.policy.written)
        if online
        else []
    )
    enabled = await gateway.enabled_chats(config, name, settings.enabled_chats)
    effective = [settings, *map(platform.policy.of, settings.chats)]
    for sandbox in dict.fromkeys(filter(None, (chat.sandbox for chat in effective))):
        tried += [finding for finding in await checks.check(config.home, sandbox) if finding not in tried]
    return [
        *tried,
        *mistakes.in_block(platform, enabled),
        *mistakes.outside_enabled_chats(name, platform),
        *mistakes.second_consumers(name, config),
    ]


def _hermes(config: Config) -> Iterator[Finding]:
    try:
        from ...hermes import diagnosis
    except ImportError as error:
        yield Finding(
            "warning",
            f"Hermes was not checked, since it cannot be imported here ({error})",
            "Run `hermes troupe doctor`, which uses Hermes's own Python.",
        )
    else:
        yield from diagnosis.examine(config)
