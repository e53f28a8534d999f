"""Which types of tool a model has."""

from fnmatch import fnmatchcase

from gateway.config.models import Model


def lacks_tool(model: Model, kind: str) -> bool:
    """`kind` is a type of tool, as its dialect spells it."""
    if kind == "function":
        return False
    types = model.quirks.tool_types
    listed = types is None or any(fnmatchcase(kind, pattern) for pattern in types)
    return not listed or (kind == "custom" and model.dialect == "messages")
