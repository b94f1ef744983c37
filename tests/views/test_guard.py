import base64
import socket

import pytest

from mnistsearch.core.errors import InputError
from mnistsearch.views.dashboard.guard import Access, guard

LOCAL = Access.for_listener("127.0.0.1")
SHARED = Access.for_listener("0.0.0.0", "pâss:word", ["Lab.example"])


def status(access, host="localhost:8080", method="GET", path="/api/studies", authorization=None):
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"studies"]

    environ = {"REQUEST_METHOD": method, "PATH_INFO": path}
    environ |= {"HTTP_HOST": host} if host else {}
    environ |= {"HTTP_AUTHORIZATION": authorization} if authorization else {}
    statuses = []
    body = guard(app, access)(environ, lambda line, headers: statuses.append(int(line[:3])))
    assert (body == [b"studies"]) == (statuses == [200] and path != "/health")
    return statuses[0]


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:80", "localhost.:80", "127.0.0.1:8080", "[::1]", "[::1]:8080"]
)
def test_loopback_answers_to_its_own_names(host):
    assert status(LOCAL, host) == 200


@pytest.mark.parametrize(
    "host",
    [
        None,
        "foreign.example:8080",
        "localhost.foreign.example",
        "127.0.0.1.foreign.example",
        "localhost:80@foreign.example",
        "foreign.example@localhost",
        "192.0.2.1:8080",
        ":8080",
    ],
)
def test_foreign_hosts_are_refused(host):
    assert status(LOCAL, host) == 403


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_nothing_is_written_even_with_the_password(method):
    assert status(LOCAL, method=method) == 405
    assert status(SHARED, method=method, authorization=basic(":pâss:word")) == 405


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "lab.example", "*", ""])
@pytest.mark.parametrize("password", [None, ""])
def test_listening_beyond_loopback_needs_a_password(host, password):
    with pytest.raises(InputError, match="MNISTSEARCH_DASHBOARD_PASSWORD"):
        Access.for_listener(host, password)


@pytest.mark.parametrize("given", [None, "Basic !", "Bearer x", basic("me:"), basic("me:word")])
def test_a_wrong_password_is_refused(given):
    assert status(SHARED, authorization=given) == 401


def test_a_shared_dashboard_answers_to_addresses_and_listed_names():
    right = basic("anyone:pâss:word")
    for host in "192.0.2.1:8080", "[2001:db8::1]:80", "lab.example:8080", socket.gethostname():
        assert status(SHARED, host, authorization=right) == 200
    assert status(SHARED, "foreign.example", authorization=right) == 403


def test_a_container_published_on_loopback_answers_to_loopback_alone():
    access = Access.for_listener("0.0.0.0", published_on_loopback=True)
    assert status(access, "127.0.0.1:9000") == 200
    assert status(access, "192.0.2.1:8080") == 403


def test_health_needs_no_password():
    assert status(SHARED, path="/health") == 200


def test_only_a_picture_to_try_may_be_posted():
    assert status(LOCAL, method="POST", path="/try/1/20") == 200
    assert status(SHARED, method="POST", path="/try/1/20") == 401
    assert status(LOCAL, method="PUT", path="/try/1/20") == 405
    assert status(LOCAL, method="POST", path="/try/1/20/../../../api/studies") == 405
