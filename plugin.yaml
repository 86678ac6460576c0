manifest_version: 1
name: troupe
version: 0.2.0
kind: platform
description: Hermes in shared chats and tasks, each sealed and mandated. Tested on a real Matrix server, and on simulators of Slack, Feishu/Lark, DingTalk, LINE, aTalk and Chips.
requires_hermes: ">=0.19.0"
