import asyncio
import os
import sys

from agents import Agent, Runner, function_tool, set_default_openai_api


@function_tool
def weather(city: str) -> str:
    return f"cold in {city}"


async def main():
    agent = Agent(name="forecaster", model=os.environ["MODEL"], tools=[weather])
    result = Runner.run_streamed(agent, "What is the weather in Oslo?")
    async for _ in result.stream_events():
        pass
    print(result.final_output)


if "chat" in sys.argv:
    set_default_openai_api("chat_completions")
asyncio.run(main())
