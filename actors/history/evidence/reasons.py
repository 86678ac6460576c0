"""Why a message or an attachment was picked: each code, in English and in Chinese."""

from collections.abc import Mapping

REASONS: Mapping[str, tuple[str, str]] = {
    "quoted": ("quoted by the question", "被提问引用"),
    "thread_start": ("starts this thread", "本话题的第一条"),
    "thread": ("in this thread", "在本话题中"),
    "before_thread": ("on the same subject, before the thread began", "话题开始前的相关内容"),
    "shared_words": ("uses the question's words", "含有提问中的关键词"),
    "named_person": ("from the person that the question names", "来自提问中提到的人"),
    "own": ("said by the asker in this conversation", "提问者此前说的话"),
    "addressed": ("addressed to the asker", "对提问者说的话"),
    "conversation": ("in the same conversation", "属于同一段对话"),
    "latest": ("among the latest messages", "最近的消息"),
    "carries": ("holds a picked attachment", "带有选中的附件"),
    "caption": ("sent together with another pick", "与选中的内容一同发出"),
    "reply": ("replies to another pick", "回复了选中的内容"),
    "discussion": ("comments on another pick", "在讨论选中的内容"),
    "just_posted": ("posted shortly before the question", "提问前刚刚发出"),
    "pointed_at": ("the question points at it", "提问所指的附件"),
    "ordinal": ("at the position that the question names", "提问中指定的那一个"),
    "newest_version": ("the newest version", "最新版本"),
    "compared": ("asked about together with another pick", "与选中的附件一并被问到"),
}
