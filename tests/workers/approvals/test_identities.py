"""One person is one vote, whichever accounts they use."""

import itertools
import json
import re

import pytest
from pydantic import ValidationError

from adapters.core.events import PlatformUser
from tests.support.worker_harness import get_labeled_values
from workers.errors import OperationRejectedError
from workers.settings import ApprovalSettings

PLATFORMS = ("slack", "discord", "telegram", "web")
PLATFORM_PAIRS = list(itertools.permutations(PLATFORMS, 2))


def build_users(*ids):
    return [PlatformUser(id=id_) for id_ in ids]


async def file_request(harness, requester):
    return await harness.request_approval(event=harness.build_message(user=requester))


async def get_suggested_pair(harness, approval, voter):
    """Vote, expect a refusal, and return the `different_people` entry that it suggests."""
    with pytest.raises(OperationRejectedError, match=r"approvals\.different_people") as rejection:
        await harness.approvals.approve_request(approval.id, approval.version, voter)
    return json.loads(re.search(r"\[.*\]", str(rejection.value))[0])


@pytest.mark.parametrize(("first", "second"), PLATFORM_PAIRS)
@pytest.mark.parametrize("role", ["requester", "voter", "editor"])
async def test_cross_platform_vote_counts_after_different_people_entry(
    harness, role, first, second
):
    reviewer, voter, customer = build_users(f"{first}:1", f"{second}:2", "slack:UCUSTOMER")
    rules = {
        "reviewers": (reviewer.id, voter.id),
        "required": 2 if role == "voter" else 1,
        "editor_approval": False,
    }
    harness.configure_services(**rules)
    approval = await file_request(harness, reviewer if role == "requester" else customer)
    if role == "voter":
        await harness.approvals.approve_request(approval.id, 1, reviewer)
    if role == "editor":
        approval = await harness.approvals.edit_arguments(
            approval.id, 1, reviewer, {"order": "B", "amount": 7}
        )
    pair = await get_suggested_pair(harness, approval, voter)
    assert harness.drain_jobs() == []

    harness.configure_services(**rules, different_people=[pair])
    await harness.approvals.approve_request(approval.id, approval.version, voter)
    await harness.run_jobs()
    assert len(harness.tool_calls) == 1


@pytest.mark.parametrize(
    ("requester_id", "voter_id", "same_person"),
    [
        *((f"{platform}:1", f"{platform}:2", []) for platform in PLATFORMS),
        *((f"{first}:customer", f"{second}:2", []) for first, second in PLATFORM_PAIRS),
        ("slack:1", "telegram:2", [["slack:1", "telegram:1"]]),
        ("slack:1", "telegram:2", [["slack:1", "web:1"], ["telegram:2", "discord:2"]]),
    ],
)
async def test_distinct_users_need_no_different_people_entry(
    harness, requester_id, voter_id, same_person
):
    reviewers = [f"{platform}:{number}" for platform in PLATFORMS for number in (1, 2)]
    harness.configure_services(reviewers=reviewers, same_person=same_person)
    approval = await file_request(harness, PlatformUser(id=requester_id))
    assert (
        await harness.approvals.approve_request(approval.id, 1, PlatformUser(id=voter_id))
    ).state == "approved"


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("direction", ["inviter_votes", "invitee_votes", "both_invited"])
async def test_accounts_linked_by_invitation_count_as_one(harness, platform, direction):
    admin = PlatformUser(id=f"{platform}:admin")
    child = PlatformUser(id="web:child", inviters=(admin.id,))
    grandchild = PlatformUser(id="web:grandchild", inviters=("web:other-child", admin.id))
    requester, voter = {
        "inviter_votes": (grandchild, admin),
        "invitee_votes": (admin, grandchild),
        "both_invited": (grandchild, child),
    }[direction]
    reviewers = (voter.id, "slack:UOTHER")
    harness.configure_services(reviewers=reviewers)
    approval = await file_request(harness, requester)
    pair = await get_suggested_pair(harness, approval, voter)

    harness.configure_services(reviewers=reviewers, different_people=[pair])
    assert (await harness.approvals.approve_request(approval.id, 1, voter)).state == "approved"
    assert "Warning" not in get_labeled_values(await harness.deliver_and_get_card(approval))


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_warns_when_sole_reviewer_invited_requester(harness, platform):
    admin = PlatformUser(id=f"{platform}:admin")
    harness.configure_services(reviewers=(admin.id,))
    approval = await file_request(harness, PlatformUser(id="web:temp", inviters=(admin.id,)))
    await harness.approvals.approve_request(approval.id, 1, admin)
    await harness.run_jobs()
    assert len(harness.tool_calls) == 1
    warning = get_labeled_values(await harness.deliver_and_get_card(approval))["Warning"]
    assert "no other reviewer" in warning
    details = [entry.detail async for entry in harness.case_manager.audit.read_entries()]
    assert f"1 of 1. {warning}" in details


async def test_rejects_second_vote_from_invited_account(harness):
    admin, invited = (
        PlatformUser(id="web:admin"),
        PlatformUser(id="web:temp", inviters=("web:admin",)),
    )
    harness.configure_services(reviewers=(admin.id, invited.id), required=2)
    approval = await harness.request_approval()
    await harness.approvals.approve_request(approval.id, 1, admin)
    assert await get_suggested_pair(harness, approval, invited) == [invited.id, admin.id]


def test_rejects_pair_in_same_person_and_different_people():
    with pytest.raises(ValidationError, match="one person twice"):
        ApprovalSettings(
            same_person=[["slack:A", "web:a"]], different_people=[["web:a", "slack:A"]]
        )
