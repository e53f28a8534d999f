import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def weather(city: str) -> str:
    """The weather in a city."""
    return f"cold in {city}"


agent = create_agent(ChatOpenAI(model=os.environ["MODEL"]), tools=[weather])
state = agent.invoke({"messages": [("user", "What is the weather in Oslo?")]})
print(state["messages"][-1].text)
