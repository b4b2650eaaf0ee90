"""Replies to prompts in plain words, such as the manual's, which can hold no directive.

A test lists steps for some words of a prompt. Each step is a directive or, last, the reply's text.
A step that differs by engine is a mapping from the name of a tool that only that engine offers.
"""

from tests.standin.script import Message, Say, decide


def reply_to(history, tools, shell, steps_by_words):
    """The next step for the latest prompt, or None if it has none."""
    prompts = [index for index, message in enumerate(history) if message.role == "user"]
    if not (tools and prompts):
        return None
    prompt, *since = history[prompts[-1] :]
    steps = next((steps for words, steps in steps_by_words.items() if words in prompt.text), None)
    if steps is None:
        return None
    step = steps[sum(message.role == "tool" for message in since)]
    if isinstance(step, dict):
        step = next(its for tool, its in step.items() if tool in tools)
    if step.startswith(("RUN: ", "TOOL: ")):
        return decide([Message("user", step)], tools, shell)
    return Say([step])
