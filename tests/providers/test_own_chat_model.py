"""A chat model of the user's own keeps what LangChain's `invoke` would give it."""

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.rate_limiters import InMemoryRateLimiter

import careb


class Voter(BaseChatModel):
    @property
    def _llm_type(self):
        return "voter"

    def _generate(self, messages, stop=None, run_manager=None):
        assert [message.type for message in messages] == ["system", "human"]
        run_manager.on_llm_new_token("{")
        generation = ChatGeneration(message=AIMessage('{"level": 3}'), generation_info={"finish_reason": "stop"})
        return ChatResult(generations=[generation], llm_output={"model_name": "voter-1"})


def test_what_it_says_beside_the_message_is_recorded(server):
    calls = careb.run("poll.py", model=Voter()).table("calls")
    assert set(zip(calls["status"], calls["finish"], calls["served"], strict=True)) == {("ok", "stop", "voter-1")}


def test_its_callbacks_its_rate_limiter_and_its_own_invoke_are_used(server):
    seen = []

    class Handler(BaseCallbackHandler):
        def on_llm_end(self, response, **more):
            seen.append("callback")

    class Limiter(InMemoryRateLimiter):
        def acquire(self, blocking):
            seen.append("limiter")

    class Wrapped(Voter):
        def invoke(self, *arguments):
            seen.append("invoke")
            return super().invoke(*arguments)

    for model in (Voter(callbacks=[Handler()]), Voter(rate_limiter=Limiter()), Wrapped()):
        careb.run("poll.py", model=model)
    assert seen == ["callback"] * 4 + ["limiter"] * 4 + ["invoke"] * 4
