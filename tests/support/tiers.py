"""A pytest plugin that marks the integration tier. All other tests form the unit tier, which needs no service."""

import pytest

SERVICE_FIXTURES = {"browser", "dask", "mosquitto", "peers", "postgres", "s3", "strace"}
# They read the shared data, start the command line, train a network or build an installation.
SLOW_FIXTURES = {"beads_pack", "cameratrap", "command", "encoder", "small_resnet", "wheel"}


def pytest_configure(config):
    config.addinivalue_line("markers", "integration: needs a service, the shared data, a subprocess or a training run")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # A parametrised fixture, such as empty_project, requests the service that its parameter names.
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if names & (SERVICE_FIXTURES | SLOW_FIXTURES):
            item.add_marker("integration")
