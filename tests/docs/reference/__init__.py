"""The parts of the manual that are made from the code.

`python -m tests.docs.reference` writes each between its page's `<!-- made: NAME -->` and
`<!-- end -->`. The tables that are written by hand are checked against `surface`.
"""

import re
from functools import partial

from gateway.config.entries import SHAPES, TABLES
from gateway.config.schema import Safeguards
from tests.docs.reference import commands, config_keys, metrics, routes, warning_codes

MAKERS = {
    **{kind: partial(config_keys.make, SHAPES[kind]) for kind in ("settings", *TABLES)},
    "safeguards": partial(config_keys.make, Safeguards),
    "commands": commands.make,
    "admin-routes": routes.make,
    "warnings": warning_codes.make,
    "metrics": metrics.make,
}
PART = re.compile(r"<!-- made: (\S+) -->\n.*?<!-- end -->", re.DOTALL)


def renewed(text):
    return PART.sub(lambda at: f"<!-- made: {at[1]} -->\n{MAKERS[at[1]]()}\n<!-- end -->", text)
