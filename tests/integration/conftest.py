import pytest

from hub import fill_cache


@pytest.fixture(scope="session", autouse=True)
def hub_cache(pytestconfig):
    """The official models, which every test gets through the hub loader."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", str(cache := fill_cache(pytestconfig.cache.mkdir("hub"))))
        yield cache
