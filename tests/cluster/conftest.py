import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def client():
    """Two workers of two threads, each a process, with every port on the loopback host."""
    ports = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=2, processes=True, **ports) as cluster, Client(cluster) as client:
        yield client
