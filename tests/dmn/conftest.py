import pytest

from leafwork import dmn

VERSION = "https://www.omg.org/spec/DMN/20191111/MODEL/"


@pytest.fixture
def document():
    def write(body, namespace="urn:test"):
        return f'<definitions xmlns="{VERSION}" namespace="{namespace}">{body}</definitions>'.encode()

    return write


@pytest.fixture
def model(document):
    return lambda body, **options: dmn.load(document(body), **options)
