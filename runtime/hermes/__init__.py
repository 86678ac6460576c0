"""The only code that imports Hermes or asyncio."""
