import pytest
from hermes_troupe.runtime.tam import text, wire
from hermes_troupe.runtime.tam.settings import Settings
from hermes_troupe.runtime.tam.wire import Hit

LONG = "An answer that is long enough to be worth keeping, whatever the question may have been."


@pytest.mark.parametrize(
    "question", ["Hi there!", "thanks so much 🙏", "谢谢！", "/model gpt", "/new", "👍", ""]
)
def test_greetings_and_commands_are_neither_saved_nor_looked_up(question):
    assert (text.turn(question, LONG, Settings()), text.query(question)) == (None, "")


@pytest.mark.parametrize("question", ["Hi, what is k8s?", "/etc/hosts is empty", "你好，会议几点？", "no 5"])
def test_a_question_that_only_begins_like_one_is(question):
    assert text.turn(question, LONG, Settings()) == f"User: {question}\nAssistant: {LONG}"


def test_a_one_liner_is_judged_by_its_tokens():
    assert text.turn("When is the demo?", "On Friday.", Settings()) is None
    assert text.turn("演示改到什么时候了？", "改到周五下午三点，在大会议室。", Settings())


def test_injected_blocks_and_pictures_are_left_out_and_each_side_is_cut():
    injected = "<memory-context>old\n</memory-context><troupe-context>x</troupe-context>[System note: y]"
    saved = text.turn(
        f"{injected}See data:image/png;base64,AAAA", "z" * 900, Settings(max_turn_chars=500), "Ada"
    )
    assert saved == f"User (Ada): See\nAssistant: {'z' * 249}…"


@pytest.mark.parametrize(("character", "most"), [("a", 800), ("字", 200)])
def test_a_recall_stays_within_its_tokens(character, most):
    hits = [Hit("p", f"{n}{character * 2000}", "") for n in range(9)]
    chosen = text.within_budget(hits, Settings(recall_budget_tokens=200))
    assert 0.8 * most < sum(len(hit.content) for hit in chosen) <= most + len(chosen) * 2


def test_a_recall_has_no_repeats_and_keeps_to_its_limit():
    hits = [Hit("p", content, "") for content in "aabcd"]
    assert [hit.content for hit in text.within_budget(hits, Settings(recall_limit=3))] == ["a", "b", "c"]


@pytest.mark.parametrize("arguments", [{}, {"query": " "}, {"query": ["a"]}, {"query": "a", "limit": -1}])
def test_a_bad_search_is_explained(arguments):
    with pytest.raises(ValueError, match=r"query is required|limit must"):
        text.search_terms(arguments)


def test_hits_are_ranked_across_kinds_and_kept_to_their_project():
    def row(project, score, via="fts"):
        return {"project": project, "content": str(score), "score": score, "via": [via]}

    facts = [row("p", 0.1), row("troupe-chat-1", 3), row("p", 0.09, "semantic"), row("q", 2)]
    answer = {"results": {"fact": facts, "lesson": [row("p", 0.2, "semantic") | {"decay": 0.5}]}}
    assert [hit.content for hit in wire.hits(answer, "p")] == ["0.2", "0.1"]
    assert [hit.content for hit in wire.hits(answer, None)] == ["2", "0.2", "0.1"]
