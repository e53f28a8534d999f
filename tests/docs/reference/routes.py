from gateway.admin.app import openapi_document
from gateway.admin.roles import least_role, operation
from gateway.admin.router import PREFIX
from tests.docs.reference.markdown import names, table

PAGING = ("limit", "after")


def make():
    rows = [
        _row(method.upper(), path.removeprefix(PREFIX), route)
        for path, methods in sorted(openapi_document()["paths"].items())
        for method, route in methods.items()
    ]
    return table(("Route", "Purpose", "Least role", "Query"), rows)


def _row(method, path, route):
    query = [each["name"] for each in route.get("parameters", ()) if each["in"] == "query"]
    return (
        f"`{method} {path}`",
        route["summary"],
        least_role(operation(method, path)),
        names(name for name in query if name not in PAGING),
    )
