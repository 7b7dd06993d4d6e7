"""Prints a summary of its standard input. Any program that reads OPENAI_BASE_URL would do."""

import sys

from openai import OpenAI

question = f"Say in one sentence what needs attention here:\n\n{sys.stdin.read()}"
print(OpenAI().responses.create(model="gpt-6-luna", input=question).output_text)
