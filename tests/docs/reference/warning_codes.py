from gateway.core.warnings import WarningCode
from tests.docs.reference.docstrings import attribute_docstrings
from tests.docs.reference.markdown import table


def make():
    meanings = attribute_docstrings(WarningCode)
    rows = [(f"`{code}`", meanings[code.name]) for code in sorted(WarningCode)]
    return table(("Code", "Meaning"), rows)
