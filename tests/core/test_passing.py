"""Text files from a chat that is not enabled."""

import pytest
from hermes_troupe.platforms.port import File
from hermes_troupe.runtime.core import passing


def saved(folder, name, mime="text/plain", data=b""):
    (path := folder / f"file_0123_{name}").write_bytes(data)
    return File(path, name, mime, "file", len(data))


@pytest.mark.parametrize(
    ("name", "mime", "expected"),
    [
        ("notes", "text/plain", True),
        ("run.LOG", "application/octet-stream", True),
        ("run.py", "application/octet-stream", True),
        ("report.pdf", "application/pdf", False),
    ],
)
def test_text_is_known_by_its_type_or_its_suffix(tmp_path, name, mime, expected):
    assert passing.is_text(saved(tmp_path, name, mime)) is expected


def test_it_is_included_up_to_the_cap(tmp_path):
    text = "é" * (passing.MAX_INLINED_BYTES // 2)
    file = saved(tmp_path, "a_b.txt", data=text.encode())
    assert passing.content_of(file) == f"[Content of a_b.txt]:\n{text}"


@pytest.mark.parametrize(
    "data", [b"x" * (passing.MAX_INLINED_BYTES + 1), b"\xff\xfe"], ids=["long", "UTF-16"]
)
def test_the_model_is_told_when_it_is_not(tmp_path, data):
    assert "a.txt is not included" in passing.content_of(saved(tmp_path, "a.txt", data=data))
