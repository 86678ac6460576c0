"""A personal LINE account, through the chatmux daemon."""
