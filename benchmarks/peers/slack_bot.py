"""The slack-bolt app of both baselines: a mention is answered in its thread."""

import asyncio
import os

from aiohttp import ClientSession
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient


def serve_slack_bot(answer):
    """`answer` is an asynchronous function from a question to its reply."""

    async def authorize_team(team_id):
        return AuthorizeResult(enterprise_id=None, team_id=team_id)

    async def main():
        token, url = os.environ["SLACK_BOT_TOKEN"], os.environ["SLACK_API_URL"]
        client = AsyncWebClient(token, url, session=ClientSession())
        app = AsyncApp(client=client, authorize=authorize_team)

        @app.event("app_mention")
        async def handle_mention(event):
            text = await answer(event["text"].partition(" ")[2])
            thread = event.get("thread_ts", event["ts"])
            await client.chat_postMessage(channel=event["channel"], thread_ts=thread, text=text)

        @app.event("message")
        async def ignore_message():
            pass

        await AsyncSocketModeHandler(app, os.environ["SLACK_APP_TOKEN"]).start_async()

    asyncio.run(main())
