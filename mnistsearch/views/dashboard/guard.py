"""Who may reach the dashboard. optuna-dashboard checks nothing, and has routes that write."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from bottle import parse_auth

from mnistsearch.core.errors import InputError

PASSWORD_VARIABLE = "MNISTSEARCH_DASHBOARD_PASSWORD"


@dataclass(frozen=True)
class Access:
    """The names that the dashboard answers to, and its password.

    A web page can point its own domain at 127.0.0.1 and so read a local server (DNS rebinding).
    Such requests carry that domain in their Host header.
    """

    names: frozenset[str]
    #: Whether every IP address is a name of ours, or those of loopback alone.
    any_address: bool
    password: str | None

    @classmethod
    def for_listener(
        cls,
        host: str,
        password: str | None = None,
        names: Iterable[str] = (),
        published_on_loopback: bool = False,
    ) -> Access:
        exposed = not (published_on_loopback or host == "localhost" or _is_loopback(host))
        if exposed and not password:
            raise InputError(
                f"other machines could reach a dashboard on {host!r}. "
                f"Set {PASSWORD_VARIABLE}, or leave --host out."
            )
        own = [host, socket.gethostname()] if exposed else []
        return cls(frozenset(map(_name, ["localhost", *own, *names])), exposed, password or None)

    def answers_to(self, header: str) -> bool:
        name = _name(header)
        if _address(name):
            return self.any_address or _is_loopback(name) or name in self.names
        return bool(name) and name in self.names

    def admits(self, authorization: str) -> bool:
        if self.password is None:
            return True
        given = (parse_auth(authorization) or [""])[-1]
        return hmac.compare_digest(given.encode(), self.password.encode())


def guard(app: WSGIApplication, access: Access) -> WSGIApplication:
    """Let through the reading requests that `access` allows, and answer `/health`."""

    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def answer(status: HTTPStatus, text: str, *headers: tuple[str, str]) -> list[bytes]:
            start_response(f"{status} {status.phrase}", [("Content-Type", "text/plain"), *headers])
            return [f"{text}\n".encode()]

        if not access.answers_to(environ.get("HTTP_HOST", "")):
            return answer(HTTPStatus.FORBIDDEN, "Unknown host name. Add it with --allow-host.")
        if environ["PATH_INFO"] == "/health":
            return answer(HTTPStatus.OK, "ok")
        if not access.admits(environ.get("HTTP_AUTHORIZATION", "")):
            challenge = "WWW-Authenticate", 'Basic realm="mnistsearch", charset="UTF-8"'
            return answer(HTTPStatus.UNAUTHORIZED, "Give the password, with any name.", challenge)
        method = environ["REQUEST_METHOD"]
        # A picture to classify comes by POST, and is not kept.
        tries = method == "POST" and re.fullmatch(r"/try/\d+/\d+", environ["PATH_INFO"])
        if method not in ("GET", "HEAD") and not tries:
            allowed = "Allow", "GET, HEAD"
            return answer(HTTPStatus.METHOD_NOT_ALLOWED, "The dashboard is read-only.", allowed)
        return app(environ, start_response)

    return guarded


def _name(header: str) -> str:
    """A Host header without its port, brackets or final dot."""
    name, colon, port = header.lower().rpartition(":")
    has_port = colon and port.isdigit() and not _address(header)
    return (name if has_port else header.lower()).strip("[]").removesuffix(".")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address is not None and address.is_loopback
