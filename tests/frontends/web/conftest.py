import pytest

from tests.support.browser import PHONE, open_browser, open_page
from tests.support.web import WebServer


@pytest.fixture(scope="module")
def browser(network, tmp_path_factory):
    with open_browser(network, tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def web(machine):
    return WebServer(machine, "--allow-host", "laptop.test")


@pytest.fixture
def page(browser):
    with open_page(browser, **PHONE) as page:
        yield page
