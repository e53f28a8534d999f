from tests.harness.command import tallygate  # noqa: F401
