"""A chat model for tests, which needs no key and does what it is told."""

import json
from collections.abc import Callable
from typing import Any
from zlib import crc32

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from careb.core.sampling import sample
from careb.core.seeds import stream
from careb.llm.budget import estimate_tokens

Script = Callable[[str, dict[str, Any]], dict[str, Any] | str | None]


class ScriptedModel(BaseChatModel):
    """A chat model for tests. It needs no key, and gives a valid answer at random, the same one for the same call.

    Args:
        script: `script(prompt, answer)` may return another answer, or raw text. Returning None keeps `answer`, with
            any edits made to it.
        name: What runs call the model.

    Attributes:
        prompts: Every prompt so far, its messages joined by blank lines.

    Example:
        >>> hawk = ScriptedModel(lambda prompt, answer: answer | {"action": "defect"})
        >>> careb.run("dilemma", model=hawk).metric("cooperation")
        0.0
    """

    script: Script | None = None
    model_name: str = "test"
    prompts: list[str] = Field(default_factory=list, repr=False, exclude=True)

    def __init__(self, script: Script | None = None, name: str = "test") -> None:
        fields: dict[str, Any] = {"script": script, "model_name": name}
        super().__init__(cache=False, **fields)

    @property
    def _llm_type(self) -> str:
        return "careb-scripted"

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **request: Any
    ) -> ChatResult:
        prompt = "\n\n".join(str(message.content) for message in messages)
        self.prompts.append(prompt)
        answer = sample(request["schema"], stream(request["seed"], crc32(prompt.encode(errors="replace"))))
        reply = self.script(prompt, answer) if self.script else None
        text = reply if isinstance(reply, str) else json.dumps(answer if reply is None else reply, ensure_ascii=False)
        sent, answered = estimate_tokens(prompt), estimate_tokens(text)
        usage = {"input_tokens": sent, "output_tokens": answered, "total_tokens": sent + answered}
        message = AIMessage(text, usage_metadata=usage, id="reply")
        return ChatResult(generations=[ChatGeneration(message=message)])
