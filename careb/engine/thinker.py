"""Answers one `Ask`: by a model, for which it makes the request, or by a rule, an agent's policy or chance."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic_core import to_json

from careb.cognition import Placebo
from careb.core.answer_types import from_json, has_totals
from careb.core.ask import Ask
from careb.core.distribution import resolved
from careb.core.errors import InputError
from careb.core.member import Member
from careb.core.mind import Mind
from careb.core.model import Model
from careb.core.module import Module
from careb.core.sampling import sample
from careb.core.schema import AnswerError, Schema, object_of, schema_of
from careb.core.seeds import seed_for, stream
from careb.core.templates import Templates
from careb.engine.journal import Answers, ModelQuestion
from careb.formatting.text import outline
from careb.llm.coding import coding_request
from careb.llm.parsing import Unreadable, conform
from careb.llm.prompt import Form, PromptContent, facts_paragraph, form_of, messages_of, note, render, words_of
from careb.llm.request import Request
from careb.scenario.answerers import successors
from careb.scenario.definition import Scenario
from careb.scenario.description import describe_model
from careb.scenario.sampling import chosen_sampling, judges_sampling
from careb.scenario.wording import OWN, prefix_of
from careb.store.format import ONE_CALL, Address
from careb.worlds.base import World


@dataclass(slots=True)
class JointAsk(Ask):
    """Several modules' questions as one. Its parts go by number, since a name such as "ethics" would be a prompt."""

    parts: Sequence[Ask] = ()

    def __post_init__(self) -> None:
        """The parts have been checked."""

    @classmethod
    def of(cls, parts: Sequence[Ask], rule: Callable[[Mind], Any]) -> Self:
        return cls(
            parts[0].agent,
            ONE_CALL,
            "\n".join(part.question for part in parts),
            _joint_type(*((part.phase, part.answer) for part in parts)),
            rule,
            parts,
            sees={key: value for part in parts for key, value in part.sees.items()},
            options={field: choices for part in parts for field, choices in part.options.items()},
            reads={what for part in parts for what in part.reads},
        )

    @staticmethod
    def reply(parts: Sequence[Ask], outputs: Mapping[str, BaseModel]) -> BaseModel:
        """The answer that holds these outputs, by module."""
        kind = _joint_type(*((part.phase, part.answer) for part in parts))
        return kind.model_construct(None, **{f"of_{name}": output for name, output in outputs.items()})

    @staticmethod
    def part_of(reply: BaseModel, module: str) -> BaseModel | None:
        return getattr(reply, f"of_{module}", None)


@lru_cache(maxsize=64)
def _joint_type(*outputs: tuple[str, type[BaseModel]]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        f"of_{name}": (output, Field(alias=str(number))) for number, (name, output) in enumerate(outputs, 1)
    }
    return create_model("Reflection", **fields)


class Thinker:
    """Turns an `Ask` into a model's prompt and request, in the rounds in which one scenario is in force."""

    def __init__(self, scenario: Scenario, world: World, answers: Answers) -> None:
        self.scenario, self.world, self.answers = scenario, world, answers
        self._newest_first = world.newest_first(scenario.presentation.wording)
        self._shuffles = scenario.presentation.people_order == "shuffled"
        self.templates = Templates(scenario.wording())
        self.instructions = ""
        self.modules = {module.name: module for module in scenario.modules}
        self.places = {name: place for place, name in enumerate(self.modules)}
        self.carriers = _carriers(scenario.modules)
        self.successors = successors(scenario)
        self._prefixes = {module.name: prefix_of(module) for module in scenario.modules}
        self._descriptions = self._by_step("")
        self._labels = self._by_step("label.")
        self._paragraphs: dict[tuple[object, ...], str] = {}
        self._forms: dict[tuple[Any, ...], Form] = {}
        self._options: dict[str, tuple[Model, Any]] = {}
        self._chosen, self._judges_sampling = tuple(chosen_sampling(scenario)), judges_sampling(scenario)

    def begin_round(self, instructions: str) -> None:
        """`instructions` are the world's rules, as it now tells them."""
        self.instructions = instructions
        self._forms.clear()
        self._paragraphs.clear()

    def prompt_of(self, module: str) -> str:
        return self.templates.fill(f"{self._prefixes[module]}.prompt")

    def content(self, member: Member, mind: Mind, ask: Ask, inputs: Mapping[str, BaseModel]) -> PromptContent:
        """All that the prompt says. `inputs` are the modules' outputs that it shows."""
        scenario, agent = self.scenario, member.agent
        step = ask.phase if ask.phase in self._prefixes else ""
        sees: Mapping[str, Any] = {}
        if isinstance(ask, JointAsk):
            question, form = self._joint_question(member, ask), self._joint_form(member, ask)
        else:
            question, form, sees = ask.question, self._form(member, ask, step), self.arranged(member, ask.sees)
        if ask.judged:
            return PromptContent(ask.question, form, sees, labels=self._labels[step])
        held, recalled = member.attention.held(), list(mind.past)
        events, facts = held, mind.facts
        if ask.shows:
            events, recalled = list(filter(ask.shows, held)), list(filter(ask.shows, recalled))
            member.moment.recalled = recalled  # The trace tells what was shown.
        if ask.withholds:
            facts = {key: fact for key, fact in facts.items() if key not in ask.withholds}
        shown = recalled
        if not scenario.recall.lifelong:
            shown = member.attention.fitted(recalled, scenario.max_events - len(events))
        history, kin = shown + events, list(member.ties.kin)
        ties = member.ties.levels if member.knows_ties and "ties" in ask.reads else None
        place = member.people().__getitem__ if self._shuffles else None
        if place:
            history, kin = member.people().history(history), sorted(kin, key=place)
        if self._newest_first:
            history.sort(key=attrgetter("round"), reverse=True)
        return PromptContent(
            question,
            form,
            sees,
            labels=self._labels[step],
            instructions=self.instructions,
            name=agent.name,
            persona=agent.persona,
            group=agent.group if scenario.kinship else None,
            kin=kin,
            round=mind.round,
            facts=self._paragraph(member, facts, facts_paragraph),
            ties=ties and {other: ties[other] for other in sorted(ties, key=place)},
            default_tie=scenario.default_tie,
            history=history,
            dropped=member.attention.witnessed - len(held) + len(recalled) - len(shown),
            notes=[self._note(member, mind, name, output, ask.reads) for name, output in inputs.items()],
            profile=self._profile(member, mind, ask),
        )

    def arranged(self, member: Member, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Plain data, with people in the order in which this agent is shown them."""
        return member.people().table(data) if data and self._shuffles else data

    def question(
        self, member: Member, mind: Mind, ask: Ask, address: Address, model: Model, content: PromptContent
    ) -> ModelQuestion:
        scenario = self.scenario
        seed = seed_for(*_stream_of(member), *([scenario.resample] if scenario.resample else []))
        if ask.judged:
            request, own = coding_request(content, model, self.templates, ask.phase, seed), self._judges_sampling
            request = replace(request, **own, chosen=tuple(dict.fromkeys([*request.chosen, *own])))
        else:
            blocks = render(content, scenario.presentation, self.templates)
            request = Request(
                messages=messages_of(blocks),
                schema=content.form.schema,
                temperature=scenario.temperature,
                top_p=scenario.top_p,
                max_tokens=scenario.max_tokens or content.form.token_limit,
                seed=seed,
                tool=self.templates.fill("frame.tool"),
                chosen=self._chosen,
                blocks=blocks,
                step=ask.phase,
            )
        described, options = self._options.get(model.name, (None, None))
        if described is not model:
            options = describe_model(model)["options"]
            self._options[model.name] = model, options
        rule = partial(by_rule, ask, mind)
        return ModelQuestion(address, model, request, ask.answer, rule, ask.default, options, self.templates)

    def _form(self, member: Member, ask: Ask, step: str) -> Form:
        """Worked out once for each type and options, which an agent meets several times in a round."""
        try:
            key = (ask.answer, step, *((field, *choices) for field, choices in ask.options.items()))
            own = (*key, member.agent.name, member.shared.seed)
            form = self._forms.get(own) or self._forms.get(key)
        except TypeError:
            raise AnswerError(
                f"The options of {ask.phase} are {ask.options!r:.80}. Give each field a list of single values."
            ) from None
        if form is None or self.scenario.presentation.option_order == "shuffled":
            of_people: list[Sequence[Any]] = []
            order = partial(self._ordered, member, of_people)
            schema = schema_of(ask.answer, ask.options, order, self._descriptions[step])
            form = self._forms[own if of_people else key] = form_of(schema, self.templates)
        return form

    def _joint_question(self, member: Member, ask: JointAsk) -> str:
        """Each part's question, with what is shown for it."""
        lines, words = [self.templates.fill("frame.joint")], words_of(self.templates, "world")
        for number, part in enumerate(ask.parts, 1):
            lines.append(self.templates.fill("frame.joint.question", number=number, question=part.question))
            lines += outline(self.arranged(member, part.sees), words._replace(labels=self._labels[part.phase]))
        return "\n".join(lines)

    def _joint_form(self, member: Member, ask: JointAsk) -> Form:
        schemas = [self._form(member, part, part.phase).schema for part in ask.parts]
        return form_of(object_of({str(number): schema for number, schema in enumerate(schemas, 1)}), self.templates)

    def _by_step(self, kind: str) -> dict[str, dict[str, str]]:
        """Templates of one kind: by name each module's, and under "" those of the world and the graph's own nodes."""
        section = self.templates.section
        of_modules = {name: section(f"{prefix}.{kind}") for name, prefix in self._prefixes.items()}
        return of_modules | {"": section(f"world.{kind}") | section(f"{OWN}{kind}")}

    def _note(self, member: Member, mind: Mind, name: str, output: BaseModel, reads: Collection[str]) -> str:
        shown = _plain_data(self.modules[name].prompt_note(mind, output, reads), f"module {name}'s prompt_note")
        return self._paragraph(member, shown, note, self._prefixes[name], member.noted_in.get(name, mind.round))

    def _paragraph(self, member: Member, data: Mapping[str, Any], write: Callable[..., str], *about: object) -> str:
        """The same facts and notes stand in most of an agent's prompts of a round, and are slow to put into words."""
        key = (member.agent.name, member.shared.seed, *about, to_json(data, fallback=repr))
        if key not in self._paragraphs:
            self._paragraphs[key] = write(self.arranged(member, data), self.templates, *about)
        return self._paragraphs[key]

    def _profile(self, member: Member, mind: Mind, ask: Ask) -> list[str]:
        if "profile" not in ask.reads:
            return []
        traits = _plain_data(self.world.profile(mind), "world's profile")
        unsaid = {key: trait for key, trait in traits.items() if key not in ask.sees}
        return list(outline(self.arranged(member, unsaid), words_of(self.templates, "world")))

    def _ordered(self, member: Member, of_people: list[Sequence[Any]], choices: Sequence[Any]) -> list[Any]:
        """Choices that are people are added to `of_people`, since no other agent can share their order."""
        if self._shuffles and member.people().are_among(choices):
            of_people.append(choices)
            choices = member.people().choices(choices)
        order = self.scenario.presentation.option_order
        if order == "shuffled":
            return stream(*_stream_of(member), "options").sample(list(choices), len(choices))
        return list(reversed(choices) if order == "reversed" else choices)


def in_words(ask: Ask) -> str:
    """The question with all that is shown for it, by which memories are recalled."""
    return "\n".join([ask.question, *outline(ask.sees)])


def _stream_of(member: Member) -> tuple[object, ...]:
    return member.shared.seed, member.shared.round, member.agent.name, member.moment.name, member.moment.occurrence


def _plain_data(given: Any, hook: str) -> Mapping[str, Any]:
    if not isinstance(given, dict | Mapping):
        raise InputError(f"The {hook} gave {given!r:.60}. Return a dict.")
    return given


def _carriers(modules: Sequence[Module]) -> dict[str, str]:
    """By a module's name, the later one through which it acts. A placebo digests nothing, and would cut it off."""
    names, carriers = [None if isinstance(module, Placebo) else module.name for module in modules], {}
    for place, module in enumerate(modules):
        if module.acts_through in names[place + 1 :]:
            carriers[module.name] = module.acts_through
    return carriers


class InvalidAnswer(InputError):
    """A rule, a policy or a fork gave an answer that does not fit its question."""


def without_a_model(ask: Ask, mind: Mind, who: str) -> BaseModel:
    """`who` is "rules", "random" or "scripted"."""
    if who == "random":
        return at_random(ask, mind)
    return by_policy(ask, mind, mind.agent.policy) if who == "scripted" else by_rule(ask, mind)


def at_random(ask: Ask, mind: Mind) -> BaseModel:
    return drawn(ask.answer, _schema(ask), mind.rng)


def drawn(answer: type[BaseModel], schema: Schema, rng: random.Random) -> BaseModel:
    fields = sample(schema, rng)
    try:
        return from_json(answer, fields)
    except ValidationError as error:
        raise InputError(
            f"{answer.__name__} refuses the random answer {fields!r:.100}: {_problem(error)}. "
            "State that demand as a bound, a pattern or options, which models are told and held to."
        ) from None


def by_rule(ask: Ask, mind: Mind) -> BaseModel:
    answer = resolved(ask.rule(mind), lambda distribution: distribution.draw(mind.rng))
    return answer if isinstance(answer, ask.answer) else typed_answer(answer, ask, f"The rule for {ask.phase}")


def by_policy(ask: Ask, mind: Mind, policy: Callable[..., Any] | None) -> BaseModel:
    answer = policy(ask, mind) if policy else None
    if answer is None:
        return by_rule(ask, mind)
    answer = resolved(answer, lambda distribution: distribution.draw(mind.rng))
    return within_options(answer, ask, f"{ask.agent}'s policy for {ask.phase}")


def within_options(answer: Any, ask: Ask, who: str, weights: bool = True) -> BaseModel:
    """What the user's code gave, as the answer's type and among its options. `weights` need not meet a total."""
    valid = typed_answer(answer, ask, who)
    if not (ask.options or has_totals(ask.answer)):
        return valid
    schema = _schema(ask)
    try:
        return from_json(ask.answer, conform(valid.model_dump(mode="json"), schema, weights))
    except (ValidationError, Unreadable) as error:
        raise _invalid(answer, ask, who, error) from None


def _schema(ask: Ask) -> Schema:
    """Most questions come again with the same lists of names."""
    if all(type(some) in (list, tuple) and set(map(type, some)) <= {str} for some in ask.options.values()):
        return _known_schema(ask.answer, *((field, tuple(some)) for field, some in ask.options.items()))
    return schema_of(ask.answer, ask.options)


@lru_cache(maxsize=256)
def _known_schema(answer: type[BaseModel], *options: tuple[str, tuple[str, ...]]) -> Schema:
    return schema_of(answer, dict(options))


def typed_answer(answer: Any, ask: Ask, who: str) -> BaseModel:
    try:
        return ask.answer.model_validate(answer)
    except ValidationError as error:
        if any(problem["type"] == "missing" for problem in error.errors()):
            with suppress(ValidationError):  # Code knows a field by its name, and not by its alias.
                return ask.answer.model_validate(answer, by_alias=True, by_name=True)
        raise _invalid(answer, ask, who, error) from None


def _invalid(answer: Any, ask: Ask, who: str, error: ValidationError | Unreadable) -> InputError:
    return InvalidAnswer(f"{who} gave {answer!r:.100}, which is not a valid {ask.answer.__name__}: {_problem(error)}.")


def _problem(error: ValidationError | Unreadable) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
