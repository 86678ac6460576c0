"""The text of attached documents."""

import logging
from pathlib import Path

from ...platforms.port import File
from ..model.agent import Agent
from ..store.database import Store

# Larger ones are not parsed, since parsing holds them in memory.
MAX_PARSED_BYTES = 25 * 2**20
MAX_PDF_PAGES = 300
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml", "application/x-yaml")
_TEXT_SUFFIXES = (".md", ".log", ".csv", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".sql", ".txt")


async def text_of(store: Store, agent: Agent, file: File, chars: int) -> str | None:
    """The first `chars` characters, or None if it has no text that we can read."""
    if file.mime.startswith(_TEXT_TYPES) or file.path.suffix.lower() in _TEXT_SUFFIXES:
        return await store.offload(lambda: _plain(file.path, chars))
    if file.size > MAX_PARSED_BYTES:
        return None
    if file.mime == "application/pdf" or file.path.suffix.lower() == ".pdf":
        return await store.offload(lambda: _pdf(file.path, chars))
    text = await agent.document_text(file.path)
    return text and text[:chars]


def _plain(path: Path, chars: int) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(chars)


def _pdf(path: Path, chars: int) -> str | None:
    import pypdf  # Slow to import, and most gateways never need it.

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its warnings quote the document.
    text = ""
    try:
        with path.open("rb") as file:
            for page in pypdf.PdfReader(file).pages[:MAX_PDF_PAGES]:
                text += page.extract_text() + "\n"
                if len(text) >= chars:
                    break
    except Exception:  # noqa: BLE001 - a damaged PDF can make the parser raise anything
        return None
    return text[:chars].strip() or None
