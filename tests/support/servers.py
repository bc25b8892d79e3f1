"""Real Redis and Weaviate servers for tests and benchmarks."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager

import redis

from bot.storage.embedded_redis import get_embedded_redis_url, prepare_redis_command


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def wait_for_server(probe, process, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return probe()
        except OSError, redis.RedisError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@contextmanager
def run_redis_server(working_directory, *, fsync=False):
    """Yields the URL of a Redis of its own."""
    process = subprocess.Popen(prepare_redis_command(working_directory, fsync=fsync))
    try:
        with redis.Redis.from_url(get_embedded_redis_url(working_directory)) as client:
            wait_for_server(client.ping, process)
        yield get_embedded_redis_url(working_directory)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def run_weaviate_server(working_directory, ports=None, arguments=(), **settings):
    """Yields the HTTP URL and the gRPC port of the `weaviate` on PATH, with telemetry off."""
    http, grpc, gossip, data, raft, raft_rpc = ports or find_free_ports(6)
    environment = os.environ | {
        "DISABLE_TELEMETRY": "true",
        "GO_PROFILING_DISABLE": "true",
        "PERSISTENCE_DATA_PATH": str(working_directory),
        "AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED": "true",
        "CLUSTER_HOSTNAME": "test",
        "CLUSTER_BIND_ADDR": "127.0.0.1",
        "CLUSTER_ADVERTISE_ADDR": "127.0.0.1",
        "CLUSTER_GOSSIP_BIND_PORT": str(gossip),
        "CLUSTER_DATA_BIND_PORT": str(data),
        "RAFT_PORT": str(raft),
        "RAFT_INTERNAL_RPC_PORT": str(raft_rpc),
        "RAFT_BOOTSTRAP_EXPECT": "1",
        "GRPC_PORT": str(grpc),
        "LOG_LEVEL": "error",
    }
    command = ["weaviate", "--host", "127.0.0.1", "--port", str(http), "--scheme", "http"]
    command += arguments
    process = subprocess.Popen(command, env=environment | settings, stderr=subprocess.DEVNULL)
    url = f"http://127.0.0.1:{http}"
    try:
        wait_for_server(
            lambda: urllib.request.urlopen(f"{url}/v1/.well-known/ready").close(), process
        )
        yield url, grpc
    finally:
        process.kill()
        process.wait()
