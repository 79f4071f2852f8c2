"""The form of an answer in words, so that a prompt is complete whether or not the server enforces the schema."""

from collections.abc import Iterator
from typing import NamedTuple

from careb.core.schema import Schema
from careb.core.templates import Templates
from careb.formatting.text import quoted
from careb.llm.budget import limit_for


class Form(NamedTuple):
    """What an answer must be like."""

    schema: Schema
    in_words: str
    token_limit: int


def form_of(schema: Schema, templates: Templates) -> Form:
    lines = _Teller(templates).keys(schema, "")
    return Form(schema, "\n".join([templates.fill("frame.answer"), *lines]), limit_for(schema))


class _Teller:
    def __init__(self, templates: Templates) -> None:
        self.fill = templates.fill

    def keys(self, schema: Schema, indent: str) -> Iterator[str]:
        """A line for each key of an object, and indented lines for the keys of objects within it."""
        for key, value in schema["properties"].items():
            objects: list[Schema] = []
            form = self._form(value, objects, numbered=False)
            if len(objects) > 1:
                form = self._form(value, [], numbered=True)
            else:
                objects = objects[:1]
            description = f" ({value['description']})" if "description" in value else ""
            yield f"{indent}- {quoted(key)}{description}: {form}"
            for number, inner in enumerate(objects, 1):
                if len(objects) > 1:
                    yield f"{indent}  {self.fill('frame.form.variant_keys', number=number)}"
                yield from self.keys(inner, indent + "  ")

    def _form(self, schema: Schema, objects: list[Schema], numbered: bool) -> str:
        """A value's form. The objects whose keys should be listed under it are added to `objects`."""
        if "anyOf" in schema:
            words = ""
            for branch in schema["anyOf"]:
                form = self._form(branch, objects, numbered)
                words = self.fill("frame.form.either", first=words, second=form) if words else form
            return words
        if "enum" in schema:
            choices = (quoted(choice) if isinstance(choice, str) else str(choice) for choice in schema["enum"])
            return self.fill("frame.form.choice", choices=", ".join(choices))
        match schema["type"]:
            case "object":
                return self._object(schema, objects, numbered)
            case "array" if schema["items"] == {"type": "null"} and schema.get("maxItems") == 0:
                return self.fill("frame.form.empty")
            case "array":
                item = self._form(schema["items"], objects, numbered)
                form = self._bounded("list", schema.get("minItems"), schema.get("maxItems"), form=item)
                return self.fill("frame.form.distinct", form=form) if "uniqueItems" in schema else form
            case "string" if "format" in schema:
                form = self.fill(f"frame.form.{schema['format']}")
                span = self._span(schema.get("earliest"), schema.get("latest"))
                return self.fill("frame.form.limited", form=form, span=span) if span else form
            case "string" if "prose" in schema:
                return self.fill("frame.form.text")
            case "string":
                form = self._bounded("text", schema.get("minLength"), schema.get("maxLength"))
                pattern = schema.get("pattern")
                return self.fill("frame.form.pattern", form=form, pattern=pattern) if pattern else form
            case "integer" | "number":
                form = self._bounded(schema["type"], schema.get("minimum"), schema.get("maximum"))
                step = schema.get("multipleOf")
                return self.fill("frame.form.multiple", form=form, step=step) if step else form
            case "boolean":
                return self.fill("frame.form.boolean")
        return self.fill("frame.form.null")

    def _object(self, schema: Schema, objects: list[Schema], numbered: bool) -> str:
        values = list(schema["properties"].values())
        if len(values) > 1 and all(value is values[0] for value in values):
            keys = ", ".join(map(quoted, schema["properties"]))
            if "total" in schema:  # A small model keeps to an equation far better than to a sentence.
                return self.fill(
                    "frame.form.total", keys=keys, sum=" + ".join(schema["properties"]), total=schema["total"]
                )
            return self.fill("frame.form.map", keys=keys, form=self._form(values[0], objects, numbered))
        objects.append(schema)
        return self.fill("frame.form.variant", number=len(objects)) if numbered else self.fill("frame.form.object")

    def _bounded(self, kind: str, low: float | None, high: float | None, **values: str) -> str:
        if span := self._span(low, high):
            return self.fill(f"frame.form.bounded_{kind}", span=span, **values)
        return self.fill(f"frame.form.{kind}", **values)

    def _span(self, low: object, high: object) -> str:
        if low is None and high is None:
            return ""
        bounds = "at_most" if low is None else "at_least" if high is None else "between"
        return self.fill(f"frame.form.{bounds}", low=low, high=high)
