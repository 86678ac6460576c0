import pytest

# The shared suites live there, and their failures should show values too.
pytest.register_assert_rewrite("support")
