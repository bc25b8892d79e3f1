import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.masking import Masker, mask_reply, mask_text

# Keys are put together here so that no scanner takes this file for a leak.
FILLER = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
JWT = "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxMjM0In0." + FILLER
PRIVATE_KEY = f"-----BEGIN RSA PRIVATE {'KEY'}-----\n{FILLER}\nAb==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("sentence", "value", "kind"),
    [
        ("Write to {}.", "first.last+bills@mail.example.co.uk", "EMAIL"),
        ("<{}>", "o'neil@example.com", "EMAIL"),
        ("我的邮箱是{}谢谢", "li@example.cn", "EMAIL"),
        ("an {}", "jürgen@müller.example", "EMAIL"),
        ("I am on {}, thanks", "+44 20 7946 0958", "PHONE"),
        ("{}", "+14155550132", "PHONE"),
        ("Try {}.", "+49 (0)30 901820", "PHONE"),
        ("Try {} after 5", "(415) 555-0132", "PHONE"),
        ("Try ({})", "415.555.0132", "PHONE"),
        ("Try {} 24 hours a day", "1-800-555-0199", "PHONE"),
        ("call me on {}", "4155550132", "PHONE"),
        ("Try {}", "020 7946 0958", "PHONE"),
        ("Essayez {}", "06 12 34 56 78", "PHONE"),
        ("我的手机是{}。", "13812345678", "PHONE"),
        ("It is {} 12/27", "4111 1111 1111 1111", "CARD"),
        ("{}", "5555-5555-5555-4444", "CARD"),
        ("paid with {}.", "378282246310005", "CARD"),
        ("my card is {}", "4111 1111 1111 1112", "CARD"),
        ("Pay {} today", "DE89 3704 0044 0532 0130 00", "IBAN"),
        ("to {} and tell me", "gb82west12345698765432", "IBAN"),
        ("{} BIC follows", "BE68 5390 0754 7034", "IBAN"),
        ("It is {}.", "536-90-4399", "ID"),
        ("ssn {}", "536904399", "ID"),
        ("NI {}", "AB 12 34 56 C", "ID"),
        ("NHS number {}", "943 476 5919", "ID"),
        ("DNI {}", "54362315K", "ID"),
        ("{}", "390.533.447-05", "ID"),
        ("{}", "RCCMNL83S18D969H", "ID"),
        ("{}", "2 95 10 99 126 111 93", "ID"),
        ("身份证{}", "360426199101010071", "ID"),
        ("my passport number is {}", "X1234567", "ID"),
        ("key {} fails", "AKIA" + "J4QW7ZP2M6RT3BNK", "SECRET"),
        ("use {}.", "ghp_" + FILLER, "SECRET"),
        ("use {}", "xoxb-" + "1234567890-1234567890-" + FILLER, "SECRET"),
        ("KEY={}", "sk-ant-" + "api03-" + FILLER, "SECRET"),
        ("use {}", "sk_live_" + FILLER, "SECRET"),
        ("got {} back", JWT, "SECRET"),
        ("here:\n{}\nwhy?", PRIVATE_KEY, "SECRET"),
        ("Authorization: Bearer {}", FILLER, "SECRET"),
        ("redis://:{}@localhost:6379", "swordfish", "SECRET"),
        ("my password is {} and it fails", "hunter2!", "SECRET"),
        ("my password for the portal is {}.", "Tr0ub4dor&3", "SECRET"),
        ("DB_PASSWORD={}", "swordfish", "SECRET"),
        ("password: {}", "swordfish", "SECRET"),
        ('{{"password": "{}"}}', "correct horse", "SECRET"),
        ("aws_secret_access_key = {}", FILLER + "/+Ab", "SECRET"),
        ("my PIN is {}", "4821", "SECRET"),
        ("https://ana:{}@proxy.example.com:3128", "k9Lm2x", "SECRET"),
        ("{{'Authorization': 'Bearer {}'}}", "q7w8e9", "SECRET"),
        ("I send my token: headers={{'Authorization': 'Bearer {}'}}", "q7w8e9", "SECRET"),
        ('password headers={{"Proxy-Authorization":"Basic {}"}}', "YW5hOms5", "SECRET"),
        ('headers["Authorization"] = "Token {}"', "qwertyui", "SECRET"),
        ('request.setHeader("X-Api-Key", "{}")', "k-4471", "SECRET"),
        ("curl -H 'Authorization: Bearer {}' localhost", "q7w8e9", "SECRET"),
        ("X-Auth-Token: {}", "q7w8e9", "SECRET"),
        ("my password is {}", "sunshine", "SECRET"),
        ("My old VPN password was {}, and it fails", "Marmalade", "SECRET"),
        ("our password for the portal is {} but it fails", "dragon", "SECRET"),
        ("I changed my password to {}. Why does it fail?", "blueberry", "SECRET"),
        ("my password is {}", "password", "SECRET"),
    ],
)
def test_masks_only_the_sensitive_value(sentence, value, kind):
    assert mask_text(sentence.format(value)) == sentence.format(f"[{kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "Where is order 4155550132?",
        "order number 415-555-0132 and order #112-4567890-1234567",
        "tracking number 4111111111111111, invoice INV-2024-000123",
        "error 0x80070005, ORA-12154, HTTP 503, exit code 2147483647",
        "version 10.0.19045.3803 of 2.14.1, build 20240115.1",
        "on 2024-03-15 14:30:00, 03/15/2024 or 01.02.2024 08.30",
        "call on 2024-03-15 or 15.03.2024, between 09.00-17.00",
        "It costs $1,234,567.89 or 1 299,00 € in 2023-2024",
        "host 192.168.100.200:8080 at 1700000000123",
        "request 550e8400-e29b-41d4-a716-446655440000",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        'File "/app/main.py", line 42, in run\n    token = lexer.next_token()\nKeyError: 1234567',
        "at com.example.Main.run(Main.java:1234) java.lang.Object@1b6d3586",
        "SyntaxError: Unexpected token '<' in JSON at position 0",
        "git clone git@github.com:org/repo.git; npm i react@18.2.0; logo@2x.png",
        "My password is expired. Password: must be long. The password is 8-64 characters.",
        "I forgot my password! How do I get an API key? The token is invalid.",
        "password=${DB_PASSWORD} api_key=YOUR_API_KEY password = getpass()",
        "Type the password again\\. See [Secret resources](secrets.md). lock_passwd: true",
        "psql --password --dbname=shop",
        "The guest Wi-Fi password is Welcome2024.",
        "Use Bearer authentication with max_tokens=4096",
        "See [1] and [2], or call 911.",
        "my password is expired",
        "My password is wrong, my password was reset and my password is not working.",
        "my password is too short. My password is due to expire. My password is invalid!",
        "I forgot what my password is again. Our wifi password is sunshine.",
        "headers = {'Authorization': f'Bearer {token}', 'X-Api-Key': api_key}",
        'allow_headers=["Authorization", "Content-Type"]; {"Authorization": "Bearer " + token}',
        "Prior authorization: required. Return authorization: RMA1234",
    ],
)
def test_does_not_mask_ordinary_text(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "socks5://user:pass@host:port",
        "postgresql://username:password@db.example.com:5432/shop",
        "amqp://myuser:mypassword@localhost",
        'connect(password="my_password", api_key="your-api-key-123")',
        "{'Authorization': 'Bearer YOUR_TOKEN'} or Authorization: Bearer my-access-token",
        "Authorization: Bearer <token>",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ANTHROPIC_API_KEY=sk-ant-" + "x" * 24,
    ],
)
def test_keeps_example_credentials(text):
    assert mask_text(text) == text
    assert mask_reply(text, [text]) == text


def test_two_numbers_in_a_row_are_both_masked():
    assert mask_text("415-555-0132 415-555-0133") == "[PHONE] [PHONE]"


def test_placeholder_is_stable_and_reversible():
    masker = Masker()
    assert masker.mask_text("a@example.com, b@example.com") == "[EMAIL_1], [EMAIL_2]"
    assert masker.mask_text("b@example.com on +14155550132") == "[EMAIL_2] on [PHONE_1]"
    assert masker.unmask_text("to=[EMAIL_2] cc=[EMAIL_9]") == "to=b@example.com cc=[EMAIL_9]"
    assert Masker().unmask_text("[EMAIL_1]") == "[EMAIL_1]"


def test_literal_placeholder_is_not_assigned_to_a_value():
    masker = Masker()
    assert masker.mask_text("[EMAIL_1] or a@example.com") == "[EMAIL_1] or [EMAIL_2]"
    assert masker.unmask_text("[EMAIL_1]") == "[EMAIL_1]"


def test_reply_keeps_only_the_cited_contact_details():
    cited = ["Billing: (415) 555-0132, Billing@example.org. London: 020 7946 0958."]
    kept = "Call +1 415-555-0132 or +44 20 7946 0958, or write to billing@example.org [1]."
    assert mask_reply(kept, cited) == kept
    assert mask_reply("Call 212-555-0132 or ling@example.org.", cited) == "Call [PHONE] or [EMAIL]."


def test_masks_cited_cards_and_keys_in_reply():
    text = f"Use 4111 1111 1111 1111 and ghp_{FILLER}"
    assert mask_reply(text, [text]) == "Use [CARD] and [SECRET]"


PARTS = ["a@example.com", "+14155550132", "4111 1111 1111 1111", "password: ", "[EMAIL_1]", " "]


@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=8)).map("".join))
def test_unmask_inverts_mask(text):
    masker = Masker()
    assert masker.unmask_text(masker.mask_text(text)) == text


@pytest.mark.parametrize(
    "unit", ["eyJ", "sk-", "a.", "a@", "1 ", "1-", "://a:", "token ", "pin=", "x-", "my "]
)
def test_handles_long_repetitive_text(unit):
    assert mask_text(unit * 10_000 + "\nto a@example.com").endswith("to [EMAIL]")
