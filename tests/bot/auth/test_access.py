import pytest

from adapters.core.events import Conversation, PlatformUser
from bot.auth.access import AccessControl
from bot.config.policy import Policy
from bot.storage.chat_store import ChatStore
from tests.bot.conftest import GUEST, MEMBER, build_direct_conversation

POLICY = Policy.model_validate(
    {
        "admins": ["discord:ROLE"],
        "collections": {"default": {}, "staff": {}, "public": {}},
        "access": {
            "slack:UMEMBER": ["staff"],
            "slack:CSHARED": ["public"],
            "discord:SERVER": ["public", "default"],
            "discord:LOBBY": ["public"],
            "telegram:-1": ["public"],
        },
    }
)
STRANGER = PlatformUser(id="telegram:7")


def build_conversation(chat_id, **fields):
    return Conversation.from_chat_id(chat_id).model_copy(update=fields)


@pytest.fixture
def chat_store(redis):
    return ChatStore(redis)


@pytest.fixture
def access(chat_store):
    return AccessControl(POLICY, chat_store)


@pytest.mark.parametrize(
    ("user", "conversation", "expected"),
    [
        (MEMBER, build_direct_conversation(MEMBER), ("default", "staff")),
        (MEMBER, build_conversation("slack:CHELP", audience="members"), ("default",)),
        (MEMBER, build_conversation("slack:CHELP", audience="mixed"), ()),
        (MEMBER, build_conversation("slack:CSHARED", audience="mixed"), ("public",)),
        (GUEST, build_direct_conversation(GUEST), ()),
        (GUEST, build_conversation("slack:CHELP", audience="members"), ()),
        (STRANGER, build_direct_conversation(STRANGER), ()),
        (STRANGER, build_conversation("telegram:-1"), ("public",)),
        (STRANGER, build_conversation("discord:ANY", server="SERVER"), ("default", "public")),
        (STRANGER, build_conversation("discord:LOBBY", server="SERVER"), ("public",)),
        (
            PlatformUser(id="web:a", member=True, collections=("staff", "gone")),
            build_direct_conversation(MEMBER),
            ("staff",),
        ),
    ],
)
async def test_reply_uses_only_collections_allowed_for_its_audience(
    access, user, conversation, expected
):
    assert await access.get_allowed_collections(user, conversation) == expected


async def test_card_has_no_collections_until_channel_audience_is_members(access, chat_store):
    assert await access.get_chat_collections("slack:CREVIEW") == set()
    await chat_store.save_description(build_conversation("slack:CREVIEW", audience="members"))
    assert await access.get_chat_collections("slack:CREVIEW") == {"default"}
    await chat_store.save_description(build_conversation("slack:CREVIEW", audience="mixed"))
    assert await access.get_chat_collections("slack:CREVIEW") == set()


async def test_chat_migration_preserves_access_and_pause(access, chat_store):
    await chat_store.update_state("telegram:-1", paused=True)
    await chat_store.migrate_chat("telegram:-1", "telegram:-1002")
    assert await access.get_allowed_collections(STRANGER, build_conversation("telegram:-1002")) == (
        "public",
    )
    assert (await chat_store.get_state("telegram:-1002")).paused


def test_admins_match_by_id_or_role_and_empty_list_matches_nobody(access, chat_store):
    moderator = PlatformUser(id="discord:1", groups=("discord:ROLE",))
    assert access.is_admin(moderator)
    assert not access.is_admin(MEMBER)
    assert not AccessControl(Policy(), chat_store).is_admin(moderator)
