import os

from pydantic_ai import Agent

agent = Agent(f"openai:{os.environ['MODEL']}")


@agent.tool_plain
def weather(city: str) -> str:
    return f"cold in {city}"


print(agent.run_sync("What is the weather in Oslo?").output)
