import pytest

from tests.support.worker_harness import ANA, serialize_reply
from workers.tickets.masking import mask_name


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "Noor Aziz",
            "Hi noor, NOOR AZIZ it is. Noor's pass",
            "Hi [NAME], [NAME] it is. [NAME]'s pass",
        ),
        ("noor.aziz", "Thanks Noor and noor.aziz", "Thanks [NAME] and [NAME]"),
        ("noor_92", "@noor_92 see above", "@[NAME] see above"),
        ("Élodie", "Bonjour élodie", "Bonjour [NAME]"),
        ("田中", "田中さん、こんにちは", "[NAME]さん、こんにちは"),
        ("Ann", "The annual plan", "The annual plan"),
        ("May Lee", "hi may, you may go. May I help?", "hi [NAME], you may go. May I help?"),
        ("IT Support", "it is in support hours", "it is in support hours"),
        ("", "Hello", "Hello"),
        ("guest", "Guest wifi password", "Guest wifi password"),
        ("owner", "The owner of the land pays", "The owner of the land pays"),
        ("api-token", "How do I reset the API token?", "How do I reset the API token?"),
        ("billing-export", "Where is the billing export?", "Where is the billing export?"),
        ("Sam (HR Office)", "The HR Office told Sam", "The HR Office told [NAME]"),
        ("Tom Baker", "Ask the baker, tom baker", "Ask the baker, [NAME]"),
        ("José García", "Hi Jose, the café is ok", "Hi [NAME], the café is ok"),
        ("Jose Garcia", "Ask Jose\u0301 García", "Ask [NAME]"),
    ],
)
def test_masks_name_only_where_used_as_name(name, text, expected):
    assert mask_name(text, name) == expected


async def test_reply_is_unmasked_for_requester_and_masked_on_card(harness):
    ticket = await harness.open_ticket()
    await harness.tickets.send_reply(ticket.id, ANA, "Pay to DE89 3704 0044 0532 0130 00")
    (answer,) = (
        send for send in await harness.deliver_messages() if send.key.startswith("answer:")
    )
    assert "3704" in serialize_reply(answer.reply)
    assert "3704 0044" not in serialize_reply(await harness.deliver_and_get_card(ticket))
