"""Asks a service on loopback, as a kubelet, Prometheus or KEDA would."""

from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple

from support.processes import eventually


class Answer(NamedTuple):
    status: int | None
    text: str


def get(port, path):
    """The status is None while nothing listens."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
        except ConnectionError:
            return Answer(None, "")
        return Answer(response.status, response.read().decode())


def answered(port, path):
    """The first answer that is not 503, which a service gives while it starts or is busy."""

    def attempt():
        answer = get(port, path)
        return answer.status not in (None, 503) and answer

    return eventually(attempt, path)


def samples(text):
    """Values by name and labels, from the text of /metrics."""
    lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    return {name: float(value) for name, _, value in lines}
