"""Why a message or an attachment was picked: each code, in English and in Chinese."""

from collections.abc import Mapping

REASONS: Mapping[str, tuple[str, str]] = {
    "quoted": ("quoted by the question", "被提问引用"),
    "thread": ("in the same thread", "在同一话题中"),
    "shared_words": ("shares rare words with the question", "与提问有相同的关键词"),
    "just_posted": ("posted just before the question", "刚刚发出"),
}
