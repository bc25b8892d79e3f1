"""The checks of `deskcrew doctor`."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from redis.asyncio import Redis

from adapters.core.events import Conversation
from adapters.core.protocols import CheckResult
from bot.auth.access import AccessControl
from bot.config.core_settings import CoreSettings
from bot.config.policy import DEFAULT_COLLECTION, Policy
from bot.config.settings import Settings
from bot.container import open_container
from bot.errors import SetupError
from bot.gateway.adapter_factory import create_adapter
from bot.runtime.preflight import ensure_data_directory, find_directory_errors
from bot.storage import heartbeats
from bot.storage.redis_connection import is_redis_reachable, require_redis
from crew.errors import CrewSetupError
from crew.responder import Responder
from crew.tools.registry import ToolRegistry
from knowledge.errors import DamagedIndexError, KnowledgeError
from knowledge.knowledge_base import KnowledgeBase
from workers.indexing.monitor import load_expected_indexes
from workers.indexing.requests import ReindexRequestStore

_MAX_LISTED_HELD_NAMES = 5


async def run_diagnostics(settings: Settings) -> list[CheckResult]:
    # Opening the store would also create the directory, but world-readable.
    ensure_data_directory(settings)
    async with open_container(settings) as container:
        redis, policy = container.redis, settings.policy
        results = [result async for result in _check_redis(redis, settings.core)]
        has_redis = await is_redis_reachable(redis)
        overridden_chats = await container.chats.list_overridden_chats() if has_redis else []
        chat_ids = sorted(
            {*policy.access, *policy.channels, *policy.review_chats, *overridden_chats}
        )
        reindex_requests = container.reindex_requests if has_redis else None
        checks = (
            _check_documents(settings, container.knowledge_base, reindex_requests),
            _check_model(container.select_responder(has_redis=has_redis)),
            _check_tools(container.tool_registry),
            _check_reviewers(settings),
            _check_platforms(settings, redis, chat_ids),
            _check_collection_access(policy, container.access if has_redis else None, chat_ids),
        )
        return results + [result for check in checks async for result in check]


async def _check_redis(redis: Redis, core: CoreSettings) -> AsyncIterator[CheckResult]:
    try:
        await require_redis(redis, core)
    except SetupError as error:
        detail = str(error) if core.redis_url else "not running; `deskcrew serve` starts its own"
        yield CheckResult(subject="Redis", ok=core.redis_url is None, detail=detail)
        return
    # Use INFO, because hosted servers often forbid CONFIG.
    info = await redis.info()
    is_persistent = bool(info.get("aof_enabled"))
    yield CheckResult(
        subject="Redis persistence",
        ok=is_persistent,
        detail="append-only file"
        if is_persistent
        else "a restart would lose approvals and messages; set `appendonly yes`",
    )
    policy = info.get("maxmemory_policy")
    yield CheckResult(
        subject="Redis eviction",
        ok=policy == "noeviction",
        detail="none"
        if policy == "noeviction"
        else f"{policy} may drop approvals; set `maxmemory-policy noeviction`",
    )
    if await heartbeats.list_live_processes(redis):
        for component, message in (await heartbeats.get_component_errors(redis)).items():
            yield CheckResult(
                subject=f"Service, {component}", ok=message is None, detail=message or "up"
            )


async def _check_documents(
    settings: Settings, knowledge_base: KnowledgeBase, reindex_requests: ReindexRequestStore | None
) -> AsyncIterator[CheckResult]:
    for message in find_directory_errors(settings):
        yield CheckResult(subject="Documents", ok=False, detail=message)
    default = settings.policy.collections.get(DEFAULT_COLLECTION)
    owner = default and default.path and settings.scope.find_owner(default.path)
    if owner and owner != DEFAULT_COLLECTION:
        detail = (
            f"collections.default.path equals collections.{owner}.path, so only {owner} serves "
            "those files; change or remove one of them"
        )
        yield CheckResult(subject="Documents", ok=False, detail=detail)
    try:
        yield CheckResult(
            subject="Store",
            ok=True,
            detail=await asyncio.to_thread(knowledge_base.check_store),
        )
        if reindex_requests:
            await load_expected_indexes(
                reindex_requests, knowledge_base, settings.policy.collections
            )
        for name in settings.policy.collections:
            yield await asyncio.to_thread(_check_collection, knowledge_base, name)
    except KnowledgeError as error:
        yield CheckResult(subject="Store", ok=False, detail=str(error))


def _check_collection(knowledge_base: KnowledgeBase, name: str) -> CheckResult:
    subject = f"Collection {name}"
    try:
        if head := knowledge_base.verify_index(name):
            head.require_complete()
        states = knowledge_base.list_documents(name)
    except DamagedIndexError as error:
        return CheckResult(subject=subject, ok=False, detail=str(error))
    failed_count = sum(state.error is not None for state in states)
    detail = f"{len(states) - failed_count} documents indexed, {failed_count} unreadable"
    if not states:
        detail = "nothing indexed yet; `deskcrew serve` or `deskcrew index` does that"
    elif failed_count:
        detail += "; `deskcrew index` says why"
    if held_names := [state.name for state in states if state.held]:
        listed_names = ", ".join(held_names[:_MAX_LISTED_HELD_NAMES]) + (
            ", …" if held_names[_MAX_LISTED_HELD_NAMES:] else ""
        )
        detail += (
            f"; {len(held_names)} held for removal and still served "
            f"({listed_names}); restore them, or confirm "
            "in the console or with `deskcrew index --yes`"
        )
    none_readable = bool(states) and failed_count == len(states)
    return CheckResult(subject=subject, ok=not (none_readable or held_names), detail=detail)


async def _check_model(responder: Responder) -> AsyncIterator[CheckResult]:
    try:
        yield CheckResult(subject="Model", ok=True, detail=await responder.check_model())
    except CrewSetupError as error:
        yield CheckResult(subject="Model", ok=False, detail=str(error))


async def _check_tools(tool_registry: ToolRegistry) -> AsyncIterator[CheckResult]:
    yield CheckResult(
        subject="Tools", ok=True, detail=", ".join(t.name for t in tool_registry.tools)
    )
    for server, message in tool_registry.connection_errors.items():
        yield CheckResult(subject=f"Tools of {server}", ok=False, detail=message)


async def _check_reviewers(settings: Settings) -> AsyncIterator[CheckResult]:
    policy = settings.policy
    yield CheckResult(subject="Admins", ok=True, detail=", ".join(policy.admins) or "nobody")
    if not policy.review_chats:
        detail = "none, so nobody is told of requests and tickets; set approvals.channel"
        yield CheckResult(subject="Reviewers' channel", ok=True, detail=detail)
    elif not policy.reviewers:
        detail = "nobody can approve; list people in approvals.reviewers"
        yield CheckResult(subject="Reviewers", ok=False, detail=detail)
    for chat_id in sorted(policy.review_chats):
        platform = Conversation.from_chat_id(chat_id).platform
        if platform not in ("web", *settings.platforms):
            detail = f"no token is set for {platform}; set one, or change approvals.channel"
            yield CheckResult(subject=f"Reviewers' channel {chat_id}", ok=False, detail=detail)


async def _check_platforms(
    settings: Settings, redis: Redis, chat_ids: Sequence[str]
) -> AsyncIterator[CheckResult]:
    conversations = [Conversation.from_chat_id(chat_id) for chat_id in chat_ids]
    for platform in settings.platforms:
        chats = [
            conversation.chat for conversation in conversations if conversation.platform == platform
        ]
        for result in await create_adapter(platform, settings, redis).check_configuration(chats):
            yield result


async def _check_collection_access(
    policy: Policy, access: AccessControl | None, chat_ids: Sequence[str]
) -> AsyncIterator[CheckResult]:
    """`access` is None if Redis is unreachable; then only `policy` is reported."""
    member_collections = policy.member_collections
    for chat_id in chat_ids:
        names = (
            await access.get_chat_collections(chat_id) if access else policy.access.get(chat_id, ())
        )
        detail = ", ".join(sorted(names)) or "no collection"
        if chat_id.startswith("slack:") and not member_collections <= set(names):
            member_names = ", ".join(sorted(member_collections))
            detail += f"; {member_names} too, while only full members are there"
        yield CheckResult(subject=f"{chat_id} can see", ok=True, detail=detail)
