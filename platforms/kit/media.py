"""What kind of attachment a MIME type is."""

from ..port import MediaKind

_KINDS: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}


def kind_of(mime: str) -> MediaKind:
    return _KINDS.get(mime.partition("/")[0], "file")
