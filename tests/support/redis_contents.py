"""Searches every Redis value, and every file of a directory, for a marker word."""

from contextlib import suppress

_READ_COMMANDS = {
    "string": ("GET",),
    "hash": ("HGETALL",),
    "set": ("SMEMBERS",),
    "list": ("LRANGE", 0, -1),
    "zset": ("ZRANGE", 0, -1),
    "stream": ("XRANGE", "-", "+"),
    "none": ("EXISTS",),
}


async def find_keys_containing(redis, marker):
    keys = []
    async for key in redis.scan_iter("deskcrew:*", count=1000):
        command, *arguments = _READ_COMMANDS[await redis.type(key)]
        if marker in str(await redis.execute_command(command, key, *arguments)):
            keys.append(key)
    return keys


def find_files_containing(directory, marker):
    paths = []
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            if marker.encode() in path.read_bytes():
                paths.append(path)
    return paths
