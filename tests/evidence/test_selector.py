"""What the selector picks, story by story and over the labelled scenes."""

from dataclasses import replace
from statistics import mean

import pytest
from hermes_troupe.actors.history.evidence.model import BUDGET, WINDOW, Line, Media
from hermes_troupe.actors.history.evidence.reasons import REASONS
from hermes_troupe.actors.history.evidence.selector import select
from hypothesis import given, settings
from hypothesis import strategies as st
from support.scenes import behind_a_backlog, f1, read_scenes, scene


def picked(story):
    """The messages and the media that are picked, each as {id: reason}."""
    story = scene(story) if isinstance(story, str) else story
    selection = select(story.history, story.ask)
    return [{pick.id: pick.reason for pick in picks} for picks in (selection.messages, selection.media)]


def filler(count, start=0):
    return [
        Line(f"f{n}", f"person{n % 7}", f"remark{n} on matter{n // 3}", start + 20 * n) for n in range(count)
    ]


@pytest.mark.parametrize("setting", [list, behind_a_backlog])
@pytest.mark.parametrize("name", ["tuning", "awkward", "interleaved", "held-out"])
def test_scenes_meet_the_floor(name, setting):
    results = [(one, *picked(one)) for one in setting(read_scenes(name))]
    assert len(results) > 40
    assert mean(set(media) == one.media for one, _, media in results) >= 0.9
    assert mean(f1(set(messages), one.needed, one.harmless) for one, messages, _ in results) >= 0.85
    assert {why for _, *groups in results for group in groups for why in group.values()} <= set(REASONS)


@pytest.mark.parametrize(
    ("fact", "question"),
    [("the demo moved to 15:00", "when is the demo?"), ("演示改到下午三点了", "演示是几点？")],
)
def test_anothers_fact_beats_the_askers_eight_unrelated_lines(fact, question):
    chatter = ["my laptop is updating", "lunch was great", "need a new chair", "who took my pen"]
    chatter += ["rain again", "printer is jammed", "back in five", "nice weekend everyone"]
    history = [Line("fact", "Ben", fact, 0)]
    history += [Line(f"c{n}", "Chen", text, 30 + 30 * n) for n, text in enumerate(chatter)]
    first, *others = select(history, Line("ask", "Chen", question, 300)).messages
    assert (first.id, first.reason) == ("fact", "shared_words")
    assert {pick.id for pick in others} <= {"c0"}  # The very next line might be a correction.


@pytest.mark.parametrize(("later", "found"), [(WINDOW - 1, True), (WINDOW, False)])
def test_a_fact_is_found_as_far_back_as_the_window(later, found):
    history = [Line("fact", "Ben", "the demo moved to 15:00", 0), *filler(later, 3600)]
    selection = select(history, Line("ask", "Chen", "when is the demo?", 20_000))
    assert ("fact" in [pick.id for pick in selection.messages]) is found


def test_a_fact_is_found_while_the_asker_is_talking_to_somebody_else():
    messages, _ = picked("""
        3h Ben: the demo moved to 15:00
        . 2h film
        3m Ada: @Chen can you restart staging?
        2m Chen: @Ada done
        ? Chen: when is the demo?""")
    assert next(iter(messages)) == "1"


def test_a_word_inside_another_is_no_match():
    messages, _ = picked("""
        3h Ben: democracy is overrated
        2h Ada: both demos are at four
        ? Chen: when is the demo?""")
    assert list(messages) == ["2"]


def test_the_ranker_untangles_two_conversations():
    messages, _ = picked("""
        300s Ada: my wifi drops every few minutes since the upgrade, any idea?
        280s Ben: how do I resize a partition without losing data?
        260s Chen: @Ada which driver is loaded?
        240s Dara: @Ben boot from a live stick and use gparted
        220s Ada: @Chen iwlwifi
        200s Ben: @Dara do I need a backup first?
        180s Chen: @Ada turn off power saving
        30s Dara: @Ben always
        ? Ada: ok, and where is that set?""")
    assert messages == {"7": "addressed", "5": "own", "3": "addressed", "1": "own"}


@pytest.mark.parametrize("asker", ["Ada", "Eli"])
@pytest.mark.parametrize("question", ["what do you make of these?", "give me the takeaways", "", "你怎么看"])
def test_a_late_question_gets_the_screenshots_the_note_and_the_remarks(asker, question):
    messages, media = picked(f"""
        3h Ben: new puppy [image]
        15m Ada: [image]
        15m Ada: [image]
        15m Ada: [image]
        14m Ada: retention after the pricing change
        13m Ben: week two looks rough
        12m Chen: annual plans are holding up though
        . 7m parking
        ? {asker}: {question}""")
    assert list(media) == ["2.1", "3.1", "4.1"]
    assert set(messages) == {"2", "3", "4", "5", "6", "7"}
    assert next(iter(messages)) == "5"


def test_a_long_thread_keeps_its_alert_its_end_and_the_line_asked_about():
    history = [
        Line("alert", "monitor", "disk 97% on db-2", 0),
        Line("vacuum", "Ben", "vacuum is off", 5, thread="alert"),
    ]
    history += [replace(line, thread="alert") for line in filler(20, 10)]
    history.append(Line("outside", "Chen", "cake in the kitchen", 500))
    selection = select(history, Line("ask", "Ada", "investigate the vacuum", 600, thread="alert"))
    assert selection.scope == "thread"
    assert [pick.id for pick in selection.messages][:5] == ["alert", "f19", "f18", "f17", "vacuum"]
    assert all(pick.id != "outside" for pick in selection.messages)


def test_a_quote_comes_first_with_its_files_and_no_others():
    story = scene("""
        5h Ada: [file invoice.pdf]
        1m Ben: [image]
        ? Ben: when is this due? >1""")
    assert picked(story) == [{"1": "quoted"}, {"1.1": "quoted"}]
    assert select(story.history, story.ask).scope == "focused_reply"


def test_a_quote_of_something_unseen_gets_no_stray_attachment():
    assert picked("1m Ben: [image]\n? Ben: what is this? >9")[1] == {}


def test_a_voice_message_is_an_attachment():
    assert picked("2m Ben: [audio]\n1m Ada: [image]\n? Chen: what does the voice note say?")[1] == {
        "1.1": "pointed_at"
    }


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("what did I send this morning?", ["1.1"]),
        ("我早上发的那份看看", ["1.1"]),
        ("check the Word doc", ["1.1"]),
        ("表里有多少行", ["2.1"]),
        ("what did Chen post?", ["3.1"]),
        ("Chen发了什么", ["3.1"]),
        ("what happens in the screen recording?", ["3.1"]),
        ("what did Dan say?", ["4.1"]),
        ("what did Ben say?", []),
        ("the leftmost picture", ["5.1"]),
        ("the 2nd one", ["5.2"]),
        ("最后那张", ["5.3"]),
        ("图片里的公式怎么用", ["5.1", "5.2", "5.3"]),
        ("in Excel, how do I freeze a row?", []),
        ("Excel里怎么冻结首行", []),
        ("is there a file size limit on S3 uploads?", []),
        ("what can you do?", []),
    ],
)
def test_ways_to_name_one_of_many_attachments_or_none(question, wanted):
    story = f"""
        5h Ada: [file plan.docx]
        3h Ben: sales [file sales.xlsx]
        2h Chen: [video]
        1h Dan: [audio]
        30m Ben: [image] [image] [image]
        10m Eve: [file terms.pdf]
        . 5m coffee
        ? Ada: {question}"""
    assert list(picked(scene(story, "example en 15:00"))[1]) == wanted


@pytest.mark.parametrize(
    "question", ["write a reply", "what does clause 4 mean?", "整理成表格", "PDF怎么加密码"]
)
def test_a_general_sounding_request_is_about_what_the_asker_just_posted(question):
    story = f"2h Ben: [file rota.xlsx]\n6m Ada: from the landlord [file lease.pdf]\n? Ada: {question}"
    assert list(picked(story)[1]) == ["2.1"]


def test_a_picture_posted_for_fun_is_not_the_logs():
    assert picked("9m Ben: my cat [image]\n8m Ada: aww\n? Chen: check the logs")[1] == {}


def test_two_versions_are_compared_though_nothing_marks_them():
    story = "50m Ada: logo [image]\n45m Ben: too thin\n5m Ada: bolder [image]\n? Ben: compare both versions"
    assert set(picked(story)[1]) == {"1.1", "3.1"}


def test_a_correction_is_found_by_another_form_of_the_word():
    messages, _ = picked("""
        3h Ada: the staging password rotates on Friday
        . 2h film
        1h Ada: correction, the staging rotation moved to Monday
        ? Ben: when does the staging password rotate?""")
    assert list(messages) == ["1", "2"]


def test_the_asks_own_media_is_left_to_the_caller_but_the_rest_of_its_batch_is_picked():
    assert picked("5m Ben: [image]\n20s Ada: [image]\n? Ada: thoughts? [image]")[1] == {"2.1": "just_posted"}
    assert picked("1m Ben: [image]\n? Ada: what is this? [image]")[1] == {}


def test_pasted_pictures_of_one_name_are_not_versions():
    assert list(
        picked(
            "2h Ada: the boiler [image image.png]\n5m Ada: a sofa [image image.png]\n? Ben: is the boiler ok?"
        )[1]
    ) == ["1.1"]


def test_a_follow_up_gets_the_bots_answer():
    messages, _ = picked("""
        3m Ada: draft a reminder about timesheets
        2m assistant: Timesheets are due on Friday at noon.
        ? Ada: make it friendlier""")
    assert set(messages) == {"1", "2"}


def test_a_fresh_topic_gets_nothing():
    assert picked("3m Ada: hotel view [image]\n2m Ben: jealous\n? Ben: what's the capital of Mongolia?") == [
        {},
        {},
    ]


def test_last_weeks_talk_is_not_part_of_todays():
    messages, _ = picked(
        "7d Ada: my laptop is slow\n7d Ben: restart it\n1m Ben: we ship at noon\n? Ada: really?"
    )
    assert list(messages) == ["3"]


def test_a_big_batch_is_cut_to_its_first_eight():
    _, media = picked(f"1m Ada: {'[image] ' * 12}\n? Ada: thoughts?")
    assert list(media) == [f"1.{n}" for n in range(1, BUDGET + 1)]


WORDS = """the second last picture pdf compare these Ada's said morning v2 wrong file ignore demo ?
    第二张 图 昨天 これ"""
_ids = st.none() | st.integers(0, 30).map(str)
_lines = st.builds(
    Line,
    id=st.just(""),
    author=st.sampled_from(["Ada", "Ben", "陈晨", "", " ", "a.*("]),
    text=st.text(max_size=20) | st.lists(st.sampled_from(WORDS.split()), max_size=5).map(" ".join),
    at=st.floats(0, 2000),
    mentions=st.lists(st.sampled_from(["Ada", "Ben", "nobody"]), max_size=2).map(tuple),
    reply_to=st.none() | _ids,
    thread=st.none() | _ids,
    media=st.lists(
        st.builds(
            Media,
            st.sampled_from("abcdefghij"),  # A file that is shared again keeps its id.
            st.sampled_from(["image", "file", "audio", "sticker"]),
            st.sampled_from(["", "a.pdf", "a v2.pdf", "."]),
        ),
        max_size=3,
    ).map(tuple),
)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(_lines, max_size=25), _lines)
def test_any_chat_gives_a_valid_selection(lines, ask):
    history = [replace(line, id=str(n)) for n, line in enumerate(lines)]
    selection = select(history, replace(ask, id="ask"))
    media = {item.id for line in history for item in line.media} - {item.id for item in ask.media}
    for picks, legal in ((selection.messages, {line.id for line in history}), (selection.media, media)):
        ids = [pick.id for pick in picks]
        assert len(ids) == len(set(ids)) <= BUDGET
        assert set(ids) <= legal
        assert {pick.reason for pick in picks} <= set(REASONS)
