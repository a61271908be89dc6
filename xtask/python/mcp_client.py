"""Talks to `howdah mcp` through the official Python client.

The first argument is a JSON list of tools and their arguments, and the rest is the server's command. It prints the
tools that the server lists and its answers, as JSON.
"""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client


async def main(calls: str, command: str, *arguments: str) -> None:
    server = StdioServerParameters(command=command, args=list(arguments), env=dict(os.environ))
    async with stdio_client(server) as (reader, writer), ClientSession(reader, writer) as session:
        await session.initialize()
        tools = (await session.list_tools()).model_dump(mode="json", by_alias=True)["tools"]
        answers = [await session.call_tool(name, given) for name, given in json.loads(calls)]
    print(json.dumps({"tools": tools, "answers": [each.model_dump(mode="json", by_alias=True) for each in answers]}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
