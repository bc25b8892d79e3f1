"""Collection access. A reply's audience determines the collections that it may use."""

from adapters.core.events import Conversation, PlatformUser
from bot.config.policy import ChatMode, Policy
from bot.storage.chat_store import ChatState, ChatStore
from workers.cases.roles import is_admin


class AccessControl:
    def __init__(self, policy: Policy, chats: ChatStore) -> None:
        self._policy = policy
        self._chats = chats

    def is_admin(self, user: PlatformUser) -> bool:
        return is_admin(user, self._policy.admins)

    async def get_allowed_collections(
        self, user: PlatformUser, conversation: Conversation
    ) -> tuple[str, ...]:
        """Return the collections that a reply to `user` in `conversation` may use."""
        if user.collections is not None:
            return self._filter_known_collections(set(user.collections))
        granted = await self._get_conversation_grants(conversation)
        if user.member and conversation.audience != "mixed":
            granted |= self._policy.member_collections
        if conversation.is_private:
            # A user's own grants apply only where nobody else can read the reply.
            granted |= self._get_principal_grants(user.id, *user.groups)
        return self._filter_known_collections(granted)

    async def get_chat_collections(self, chat_id: str) -> frozenset[str]:
        """Return the collections that a card or digest posted in `chat_id` may use."""
        conversation = await self._chats.get_description(chat_id)
        granted = await self._get_conversation_grants(conversation)
        if conversation.audience == "members":
            granted |= self._policy.member_collections
        return frozenset(self._filter_known_collections(granted))

    def get_chat_mode(self, conversation: Conversation, state: ChatState) -> ChatMode:
        channels = self._policy.channels
        configured = channels.get(conversation.chat_id) or channels.get(state.formerly or "")
        return state.mode or configured or "mention"

    async def _get_conversation_grants(self, conversation: Conversation) -> set[str]:
        state = await self._chats.get_state(conversation.chat_id)
        if state.collections is not None:
            return set(state.collections)
        # A chat's entry overrides its server's, so that one channel can have less access.
        server = f"{conversation.platform}:{conversation.server}" if conversation.server else None
        for principal in (conversation.chat_id, state.formerly, server):
            if principal is not None and principal in self._policy.access:
                return self._get_principal_grants(principal)
        return set()

    def _get_principal_grants(self, *principals: str) -> set[str]:
        return {name for principal in principals for name in self._policy.access.get(principal, ())}

    def _filter_known_collections(self, names: set[str]) -> tuple[str, ...]:
        return tuple(sorted(names & self._policy.collections.keys()))
