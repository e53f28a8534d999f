"""Serves `oidc-provider-mock` and prints its port. `PUT /next-grant?status=` scripts one answer."""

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
    return (grants.pop() if grants and request.path == "/oauth2/token" else provider)(
        environ, start
    )


server = make_server("127.0.0.1", 0, app, threaded=True)
print(server.server_port, flush=True)
server.serve_forever()
