"""A mypy plugin that makes the privacy gate the only source of `GatedText` and `GatedCoordinate`.

Both are NewTypes, so mypy rejects a plain `str` or `float` by itself. It would accept a column of a database row, whose
type is `Any`, and anything passed to a pydantic model. This plugin rejects those, and conversions outside the gate.
"""

from collections.abc import Callable
from functools import partial

from mypy.nodes import ListComprehension, ListExpr, TupleExpr, TypeInfo, Var
from mypy.plugin import FunctionContext, Plugin
from mypy.subtypes import is_subtype
from mypy.types import AnyType, Instance, TupleType, Type, UnionType, get_proper_type

_GATED_NAMES = {"GatedText", "GatedCoordinate"}


class PrivacyPlugin(Plugin):
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        symbol = self.lookup_fully_qualified(fullname) if fullname.startswith("spoorkit.") else None
        if symbol is None or not isinstance(symbol.node, TypeInfo):
            return None
        return partial(_check_conversion if symbol.node.name in _GATED_NAMES else _check_constructor, symbol.node)


def _check_conversion(gated_type: TypeInfo, context: FunctionContext) -> Type:
    if context.api.tree.fullname != gated_type.module_name:
        context.api.fail(f"Only a method of Gate may create {gated_type.name}", context.context)
    return context.default_return_type


def _check_constructor(model: TypeInfo, context: FunctionContext) -> Type:
    for name, arguments, argument_types in zip(context.callee_arg_names, context.args, context.arg_types, strict=False):
        symbol = model.get(name) if name else None
        field_type = symbol.node.type if symbol and isinstance(symbol.node, Var) else None
        if field_type is None or not any(map(_is_gated, _flatten_type(field_type))):
            continue
        for argument, argument_type in zip(arguments, argument_types, strict=True):
            if isinstance(argument, ListComprehension | ListExpr | TupleExpr) and getattr(argument, "items", True):
                # Inferred again, since mypy has given its items the type that the field expects.
                argument_type = context.api.get_expression_type(argument)
            has_any = any(isinstance(part, AnyType) for part in _flatten_type(argument_type))
            if has_any or not is_subtype(argument_type, field_type):
                context.api.fail(f'"{name}" of "{model.name}" must come from a method of Gate', context.context)
    return context.default_return_type


def _is_gated(part: Type) -> bool:
    return isinstance(part, Instance) and part.type.name in _GATED_NAMES


def _flatten_type(outer: Type) -> list[Type]:
    """Return `outer` and, recursively, its union members, tuple items and type arguments."""
    outer = get_proper_type(outer)
    inner = outer.items if isinstance(outer, UnionType | TupleType) else getattr(outer, "args", ())
    return [outer, *(part for item in inner for part in _flatten_type(item))]


def plugin(_version: str) -> type[Plugin]:
    return PrivacyPlugin
