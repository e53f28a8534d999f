from tests.harness.stores import *  # noqa: F403
