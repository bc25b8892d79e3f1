async def dump_redis(redis):
    """Every key and value, so that a test can show that something is really gone."""
    parts = []
    for key in await redis.keys():
        is_string = await redis.type(key) == "string"
        parts += [key, await (redis.get(key) if is_string else redis.zrange(key, 0, -1))]
    return repr(parts)
