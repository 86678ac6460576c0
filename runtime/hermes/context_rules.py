"""Where versions of Hermes differ in the files that they read."""


def has_newer_rules() -> bool:
    """Whether each profile has its own working folder, with one AGENTS file per folder from the git root."""
    try:
        from agent import prompt_builder
    except ImportError:
        return False
    return hasattr(prompt_builder, "_agents_md_directory_chain")
