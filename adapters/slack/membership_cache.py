"""Caches workspace membership and channel audiences. Anything unknown counts as external.

Slack's events keep the cache current, so a typical message needs no API call.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from adapters.core.events import PlatformUser
from adapters.slack.client import BotIdentity, Json, SlackClient, SlackRequestError
from adapters.slack.parser import qualify_id, unqualify_id
from adapters.transport.retry import retry_with_backoff

Audience = Literal["private", "members", "mixed"]

# These bound how long an entry stays stale after an event that Slack never delivered.
_USER_TTL_SECONDS = 3600
_CHANNEL_TTL_SECONDS = 600
# Above this many uncached readers, `users.list` uses less of the rate limit than `users.info`.
_MAX_SINGLE_LOOKUPS = 20
# Half of Slack's rate limit; the rest is reserved for members of the group.
_MAX_OPTIONAL_GROUP_CALLS_PER_MINUTE = 10
_MEMBERSHIP_EVENT_TYPES = ("member_joined_channel", "member_left_channel")
_SHARED_CHANNEL_FLAGS = ("is_shared", "is_ext_shared", "is_org_shared", "is_pending_ext_shared")
_EXTERNAL_USER_FLAGS = ("is_restricted", "is_ultra_restricted", "is_stranger")


@dataclass
class _CachedChannel:
    readers: set[str] | Audience
    """The channel's user ids, or its audience if that does not depend on them."""
    cached_at: float = field(default_factory=time.monotonic)


@dataclass
class _CacheState:
    """Replaced as a whole, so that an in-flight lookup cannot write stale data to the new state."""

    users: dict[str, PlatformUser] = field(default_factory=dict)
    external_users: set[str] = field(default_factory=set)
    channels: dict[str, _CachedChannel] = field(default_factory=dict)
    groups: dict[str, frozenset[str]] = field(default_factory=dict)
    change_counts: Counter[str] = field(default_factory=Counter)
    """The event count per channel or group, to detect a change during a lookup."""
    all_users_loaded: bool = False
    in_flight: dict[str, asyncio.Task[Any]] = field(default_factory=dict)
    created_at: float = field(default_factory=time.monotonic)


class MembershipCache:
    def __init__(self, api: SlackClient, identity: BotIdentity) -> None:
        self._api = api
        self._identity = identity
        self._state = _CacheState()
        self._group_calls: deque[float] = deque(maxlen=_MAX_OPTIONAL_GROUP_CALLS_PER_MINUTE)
        self._tasks: set[asyncio.Task[Any]] = set()

    def clear_cache(self) -> None:
        """Call this when events may have been missed."""
        self._state = _CacheState()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def apply_event(self, body: Json) -> None:
        """Update the cache from the Events API payload `body`."""
        state, event = self._state, body["event"]
        event_type, chat = event["type"], event.get("channel")
        if event_type == "user_change":
            self._cache_user(state, event["user"])
        elif event_type in _MEMBERSHIP_EVENT_TYPES and event["user"] != self._identity.user:
            state.change_counts[chat] += 1
            if chat in state.channels and isinstance(readers := state.channels[chat].readers, set):
                (readers.add if event_type == "member_joined_channel" else readers.discard)(
                    event["user"]
                )
        elif event_type in (*_MEMBERSHIP_EVENT_TYPES, "channel_shared", "channel_unshared"):
            # Slack sent no events for the channel while the bot was not a member.
            state.change_counts[chat] += 1
            state.channels.pop(chat, None)
        elif event_type in ("subteam_members_changed", "subteam_updated"):
            group = qualify_id(event.get("subteam_id") or event["subteam"]["id"])
            state.change_counts[group] += 1
            state.groups.pop(group, None)
        elif event.get("channel_type") == "im":
            state.channels[chat] = _CachedChannel("private")
        elif event_type in ("message", "app_mention") and body.get("is_ext_shared_channel"):
            state.change_counts[chat] += 1
            state.channels[chat] = _CachedChannel("mixed")

    async def get_user(self, user: str) -> PlatformUser:
        return await self._get_or_fetch_user(self._get_fresh_state(), user)

    async def get_display_name(self, slack_id: str) -> str | None:
        """Slack ids begin with their type: U or W for a user, S for a user group."""
        if slack_id.startswith(("U", "W")):
            return (await self.get_user(slack_id)).name
        if slack_id.startswith("S"):
            groups = (await self._call_with_retry("usergroups.list"))["usergroups"]
            return next((group["name"] for group in groups if group["id"] == slack_id), None)
        name = (await self._fetch_channel_info(slack_id) or {}).get("name")
        return f"#{name}" if name else None

    async def get_audience(self, chat: str, sender: str | None = None) -> Audience:
        """`sender` has just posted in `chat`, and so is a reader regardless of the cache."""
        state = self._get_fresh_state()
        channel = state.channels.get(chat)
        if channel is None or time.monotonic() - channel.cached_at > _CHANNEL_TTL_SECONDS:
            channel = await self._run_single_flight(
                state, chat, lambda: self._fetch_channel(state, chat)
            )
        readers = channel.readers
        if not isinstance(readers, set):
            return readers
        if sender:
            readers.add(sender)
        while readers.isdisjoint(state.external_users):
            uncached_users = readers.difference(state.users)
            if not uncached_users:
                return "members"
            if len(uncached_users) > _MAX_SINGLE_LOOKUPS and not state.all_users_loaded:
                await self._run_single_flight(
                    state, "everyone", lambda: self._fetch_all_users(state)
                )
            else:
                batch = list(uncached_users)[:_MAX_SINGLE_LOOKUPS]
                await asyncio.gather(*(self._get_or_fetch_user(state, user) for user in batch))
        return "mixed"

    async def get_user_groups(
        self, user: str, groups: Sequence[str], *, refresh: bool
    ) -> tuple[str, ...]:
        """Return the qualified ids in `groups` that `user` belongs to.

        Clicks and commands set `refresh`: a reviewer who was just removed must not approve. Above
        the per-minute budget, cached non-membership is trusted, so that reviewers are not
        rate-limited.
        """
        state = self._get_fresh_state()

        async def get_group_members(group: str) -> frozenset[str]:
            calls = self._group_calls
            is_over_budget = len(calls) == calls.maxlen and time.monotonic() - calls[0] < 60
            if refresh and (not is_over_budget or user in state.groups.get(group, (user,))):
                calls.append(time.monotonic())
                return await self._fetch_group(state, group)
            if group in state.groups:
                return state.groups[group]
            return await self._run_single_flight(
                state, group, lambda: self._fetch_group(state, group)
            )

        result = await asyncio.gather(*map(get_group_members, groups))
        return tuple(group for group, users in zip(groups, result, strict=True) if user in users)

    def _get_fresh_state(self) -> _CacheState:
        if time.monotonic() - self._state.created_at > _USER_TTL_SECONDS:
            self.clear_cache()
        return self._state

    async def _get_or_fetch_user(self, state: _CacheState, user: str) -> PlatformUser:
        if user not in state.users:
            await self._run_single_flight(state, user, lambda: self._fetch_user(state, user))
        return state.users[user]

    def _cache_user(self, state: _CacheState, user: Json) -> None:
        teams = (user.get("team_id"), *(user.get("enterprise_user") or {}).get("teams", ()))
        is_internal = self._identity.team in teams and not any(map(user.get, _EXTERNAL_USER_FLAGS))
        profile = user.get("profile") or {}
        state.users[user["id"]] = PlatformUser(
            id=qualify_id(user["id"]),
            name=profile.get("display_name") or profile.get("real_name") or user.get("name", ""),
            member=is_internal and not user.get("deleted") and not user.get("is_bot"),
        )
        if is_internal or user.get("deleted") or user["id"] == self._identity.user:
            state.external_users.discard(user["id"])
        else:
            state.external_users.add(user["id"])

    async def _fetch_user(self, state: _CacheState, user: str) -> None:
        try:
            result = (await self._call_with_retry("users.info", user=user))["user"]
        except SlackRequestError as error:
            if error.code not in ("user_not_found", "user_not_visible"):
                raise
            result = {}
        # An event that arrived during the call is newer.
        if user not in state.users:
            self._cache_user(state, result | {"id": user})

    async def _fetch_all_users(self, state: _CacheState) -> None:
        async for user in self._paginate_members("users.list"):
            if user["id"] not in state.users:
                self._cache_user(state, user)
        state.all_users_loaded = True

    async def _fetch_channel(self, state: _CacheState, chat: str) -> _CachedChannel:
        while True:
            change_count = state.change_counts.get(chat)
            channel_info = await self._fetch_channel_info(chat)
            if channel_info is None:
                # Replies there are ephemeral, but two users share the chat id.
                channel = _CachedChannel("members")
            elif channel_info.get("is_im"):
                channel = _CachedChannel("private")
            elif any(map(channel_info.get, _SHARED_CHANNEL_FLAGS)):
                channel = _CachedChannel("mixed")
            else:
                members = self._paginate_members("conversations.members", channel=chat)
                channel = _CachedChannel({user async for user in members} - {self._identity.user})
            if change_count == state.change_counts.get(chat):
                state.channels[chat] = channel
                return channel

    async def _fetch_channel_info(self, chat: str) -> Json | None:
        """Return None for a direct chat between users: commands work there, but no bot can join."""
        try:
            channel_info: Json = (await self._call_with_retry("conversations.info", channel=chat))[
                "channel"
            ]
        except SlackRequestError as error:
            if error.code == "channel_not_found" and chat.startswith("D"):
                return None
            raise
        return channel_info

    async def _fetch_group(self, state: _CacheState, group: str) -> frozenset[str]:
        change_count = state.change_counts.get(group)
        try:
            response = await self._call_with_retry(
                "usergroups.users.list", usergroup=unqualify_id(group)
            )
        except SlackRequestError:
            response = {"users": ()}
        users = frozenset(response["users"])
        if change_count == state.change_counts.get(group):
            state.groups[group] = users
        return users

    async def _paginate_members(self, method: str, **arguments: str) -> AsyncIterator[Any]:
        cursor = None
        while True:
            page = await self._call_with_retry(method, limit=1000, cursor=cursor, **arguments)
            for member in page["members"]:
                yield member
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    async def _call_with_retry(self, method: str, **arguments: Any) -> Json:
        return await retry_with_backoff(
            lambda: self._api.call_method(method, **arguments), max_attempts=4
        )

    async def _run_single_flight[Result](
        self, state: _CacheState, key: str, lookup: Callable[[], Awaitable[Result]]
    ) -> Result:
        """Share one `lookup` per `key` between callers. It continues if a caller is cancelled."""

        def handle_task_done(task: asyncio.Task[Result]) -> None:
            del state.in_flight[key]
            self._tasks.discard(task)
            if not task.cancelled():
                task.exception()

        if key not in state.in_flight:
            task = state.in_flight[key] = asyncio.ensure_future(lookup())
            task.add_done_callback(handle_task_done)
            self._tasks.add(task)
        result: Result = await asyncio.shield(state.in_flight[key])
        return result
