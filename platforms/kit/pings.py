"""Getting a post's pings through a renderer that lets no mention pass."""

import secrets
from collections.abc import Callable

from ..port import Person, Post


def mark(post: Post) -> tuple[str, Callable[[str, Callable[[Person], str]], str]]:
    """The text with a plain word for each ping, and a function that puts markup in those words' place."""
    text, people = post.text, {}
    for ping in sorted(post.pings, key=lambda ping: -ping.start):
        word = f"p{secrets.token_hex(8)}"
        text, people[word] = text[: ping.start] + word + text[ping.end :], ping.person

    def fill(rendered: str, markup: Callable[[Person], str]) -> str:
        for word, person in people.items():
            rendered = rendered.replace(word, markup(person))
        return rendered

    return text, fill


def render(post: Post, renderer: Callable[[str], str], markup: Callable[[Person], str]) -> str:
    text, fill = mark(post)
    return fill(renderer(text), markup)
