"""What a failed check of a provider means, and what to do about it. It names the address."""

import re

from gateway.config.models import Provider
from gateway.config.providers import likelier_url

_WRONG_PATH = r"HTTP 40[45]|its answer is no list"

# The first pattern that the error begins with holds.
_ADVICE = {
    r"no connection \(ConnectionRefused": (
        "Nothing listens at {url}. Check that the server runs, and its port. The address is "
        "called from the gateway's machine, or from inside its container."
    ),
    r"no connection \(gaierror": "The host of {url} is unknown. Check its spelling.",
    r"no connection \(SSLCertVerification": (
        "The certificate of {url} is not trusted. Name its authority's file in SSL_CERT_FILE."
    ),
    r"no connection \(SSL": "{url} did not answer with TLS. Its address may begin with http://.",
    r"no connection|no answer": (
        "{url} cannot be reached from the gateway's machine. Check the address, and any firewall "
        "or proxy on the way."
    ),
    r"it gave no answer": "{url} closed the connection. Its address may begin with https://.",
    _WRONG_PATH: "{url} answers, but has no list of models below it. {path}",
    r"HTTP 3": "{url} redirects, and the gateway follows no redirect. Write where it leads.",
    r"HTTP 40[13]": "{url} {key}",
    r"HTTP (402|429)": "{url} says that the account is out of credit, or over its rate limit.",
    r"HTTP 5": "{url} has a fault of its own. Try again later.",
    r"could not sign in": "Check the credentials for {url} on the gateway's machine.",
}


def is_wrong_path(error: str) -> bool:
    return bool(re.match(_WRONG_PATH, error))


def advice_on(error: str, provider: Provider) -> str:
    matching = (advice for pattern, advice in _ADVICE.items() if re.match(pattern, error))
    advice = next(matching, "Check that {url} is the address of the provider's API.")
    likelier, variable = likelier_url(provider), provider.address_variable
    return advice.format(
        url=provider.base_url + (f" (from {variable})" if variable else ""),
        path=f"Try {likelier}." if likelier else "Check the path in the provider's manual.",
        key="refuses this key. Replace it." if provider.keys else "wants a key. Give it one.",
    )
