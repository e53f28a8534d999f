"""The names that the code has, for the tables whose wording is written by hand."""

import ast
import re
from typing import get_args

from pydantic import BaseModel

from gateway.api.app import ROUTES
from gateway.api.endpoints import ENDPOINTS
from gateway.config.entries import SHAPES, TABLES
from gateway.config.environment import Environment
from gateway.config.oidc import PREFIX, OidcSettings
from tests.docs.pages import ROOT, read


def client_routes():
    others = {f"{method} {each.path_format}" for each in ROUTES for method in each.methods}
    return {f"POST {path}" for path in ENDPOINTS} | {r for r in others if not r.startswith("HEAD")}


def error_codes():
    """Each status with its code. A code that is chosen apart from its status has None."""
    found = set()
    for node in _nodes("RequestError"):
        match node:
            case ast.Call(ast.Name("RequestError" | "QuotaExceeded"), [status, code, *_]):
                found.add((_constant(status), _constant(code)))
            case ast.Assign([target], value):
                named = dict(zip(map(ast.unparse, _items(target)), _items(value), strict=False))
                found.add((_constant(named.get("status")), _constant(named.get("code"))))
    return {(status, code) for status, code in found if isinstance(code, str)}


def headers():
    """Those that the client API reads or sends."""
    source = "".join(map(read, (ROOT / "gateway/api").rglob("*.py")))
    return set(re.findall(r'"(x-tallygate-[a-z-]+)"', source))


def variables():
    """The gateway's own, and those of its command line, but for single sign-on's."""
    options = (node for node in _nodes("envvar=") if isinstance(node, ast.keyword))
    of_commands = {node.value.value for node in options if node.arg == "envvar"}
    return {field.alias for field in Environment.model_fields.values()} | of_commands


def sign_on_variables():
    return {field.alias.removeprefix(PREFIX) for field in OidcSettings.model_fields.values()}


def nested_keys():
    """For each key of an entry that holds tables, the keys inside those at any depth."""
    found = {}
    for kind in ("settings", *TABLES):
        for key, field in SHAPES[kind].model_fields.items():
            found.setdefault(key, set()).update(_keys_inside(field.annotation))
    return {key: names for key, names in found.items() if names}


def _keys_inside(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for key, field in annotation.model_fields.items():
            yield field.alias or key
            if key not in SHAPES["models"].model_fields:  # a deployment's `price` is a model's
                yield from _keys_inside(field.annotation)
    for inner in get_args(annotation):
        yield from _keys_inside(inner)


def _nodes(word):
    """Those of each file that has this word."""
    for source in map(read, (ROOT / "gateway").rglob("*.py")):
        if word in source:
            yield from ast.walk(ast.parse(source))


def _items(node):
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _constant(node):
    return node.value if isinstance(node, ast.Constant) else None
