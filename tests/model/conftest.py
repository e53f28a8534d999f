import pytest

pytest.register_assert_rewrite("tests.model.comparing", "tests.model.walk")
