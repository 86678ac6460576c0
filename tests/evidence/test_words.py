import pytest
from hermes_troupe.actors.history.evidence.keywords import keywords
from hermes_troupe.actors.history.evidence.words import terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Disk 97% on DB-2, disk!", ["disk", "97", "on", "db", "2", "disk"]),
        ("q3_report.PDF", ["q3", "report", "pdf"]),
        ("q3_report.PDF…", ["q3", "report", "pdf"]),
        ("Straße Reunio\u0301n", ["strasse", "reunión"]),
        ("ＡＢＣ１２３", ["abc123"]),
        ("看下Q3销售表，好", ["看下", "q3", "销售", "售表", "好"]),
        ("ロゴ案です", ["ロゴ", "ゴ案", "案で", "です"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("🎉 ...", []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


def test_keywords_are_stems_without_common_words():
    assert keywords("we moved the demos") == keywords("Is the demo moving?") == {"mov", "demo"}
    assert keywords("我的合同在哪") == {"合同"}
    assert keywords("納品はいつですか") == {"納品"}
