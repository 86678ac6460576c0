"""Feishu and Lark, over the long connection or a webhook."""
