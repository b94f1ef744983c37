import pytest
from playwright.sync_api import expect
from views.support import bars, chromium

from mnistsearch import training
from searchspace import Architecture, Recipe

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def tab(browser):
    with browser.new_context(
        viewport={"width": 1400, "height": 900}, timezone_id="Asia/Tokyo"
    ) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture(scope="session")
def model():
    """The bytes of a model that reads every image of `bars`."""
    architecture = Architecture.parse("conv2 flatten")
    trained = training.train(architecture, bars(), Recipe(epochs=40, batch=10))
    assert trained.result.val_accuracy == 1
    return training.save(trained.model)


@pytest.fixture(autouse=True)
def notes_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
