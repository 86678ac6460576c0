"""The handlers of the tools that a chat answers itself. Their records are in `model/tools.py`."""
