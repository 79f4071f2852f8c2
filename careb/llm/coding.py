"""The request that has a model code a text. `careb code`, the text analysis and a world's judge all send it."""

from careb.core.model import Model
from careb.core.templates import Templates
from careb.formatting.text import outline
from careb.llm.prompt import Block, PromptContent, messages_of, words_of
from careb.llm.request import Request
from careb.llm.settings import unused_settings


def coding_request(content: PromptContent, model: Model, templates: Templates, step: str, seed: int = 0) -> Request:
    """At temperature 0, and with nothing of an agent. The text comes last, so that all before it can be cached."""
    words = words_of(templates, "world")._replace(labels=content.labels)
    task, text = f"{content.question}\n\n{content.form.in_words}", "\n".join(outline(content.sees, words))
    blocks = [Block("system", "rules", task), Block("user", "text", text)] if text else [Block("user", "text", task)]
    # A user's own chat model is sent only what counts as chosen.
    is_sent = hasattr(model.chat, "temperature") and "temperature" not in unused_settings(model, model.chat)
    return Request(
        messages=messages_of(blocks),
        schema=content.form.schema,
        temperature=0,
        top_p=None,
        max_tokens=content.form.token_limit,
        seed=seed,
        tool=templates.fill("frame.tool"),
        chosen=("temperature",) if is_sent else (),
        blocks=blocks,
        step=step,
    )
