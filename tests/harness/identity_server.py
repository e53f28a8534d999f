"""Serves `oidc-provider-mock` and prints its port. `PUT /next-grant?status=` scripts one answer."""

import re

import oidc_provider_mock
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

provider = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
grants = []


def app(environ, start):
    request = Request(environ)
    if request.path == "/next-grant":
        grants.append(Response(request.data, int(request.args["status"])))
        return Response()(environ, start)
    if grants and request.path == "/oauth2/token":
        return grants.pop()(environ, start)
    response = Response.from_app(provider, environ)
    # Its pages would have the browser fetch a style sheet from another host.
    response.set_data(re.sub(rb"<link[^>]*https://[^>]*>", b"", response.get_data()))
    return response(environ, start)


server = make_server("127.0.0.1", 0, app, threaded=True)
print(server.server_port, flush=True)
server.serve_forever()
