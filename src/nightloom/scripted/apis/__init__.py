"""Each vendor's wire format, from the server's side."""

from nightloom.scripted.apis.anthropic import Anthropic
from nightloom.scripted.apis.base import Api
from nightloom.scripted.apis.gemini import Gemini
from nightloom.scripted.apis.openai import Chat, Responses

APIS: tuple[Api, ...] = (Anthropic(), Chat(), Responses(), Gemini())
