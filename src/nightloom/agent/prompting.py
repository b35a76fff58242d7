"""The agent's prompts."""

from nightloom.prompting import renderer

render = renderer("nightloom.agent")
