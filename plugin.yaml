manifest_version: 1
name: troupe
version: 0.1.0
kind: platform
description: Hermes in shared chats and tasks, with one sealed, mandated actor per conversation.
requires_hermes: ">=0.19.0"
