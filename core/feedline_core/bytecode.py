"""What a function's code names, including the functions that are defined within it."""

import contextlib
import dis
import functools
import importlib.util
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

_STORING_OPERATIONS = frozenset({"STORE_GLOBAL", "STORE_ATTR"})


@dataclass(frozen=True)
class CodeSummary:
    """The names in a code object and in those nested within it."""

    names: tuple[str, ...]  # Of globals, attributes and imports, in order of first use.
    global_names: tuple[str, ...]  # Those that it reads from its module.
    read_names: frozenset[str]  # Those that it does not only assign.
    assigned_names: frozenset[str]  # Of globals and attributes.
    passed_names: frozenset[str]  # Those that it loads other than to read an attribute of them.
    strings: frozenset[str]
    imports: tuple[str, ...]  # Each `from a import b` gives both "a" and "a.b". May be relative.


@functools.lru_cache(4096)
def summarize_code(code: CodeType) -> CodeSummary:
    codes = list(_iterate_codes(code))
    global_names: list[str] = []
    imports: list[str] = []
    read_names: set[str] = set()
    assigned_names: set[str] = set()
    passed_names: set[str] = set()
    for nested_code in codes:
        instructions = _list_instructions(nested_code)
        for instruction in instructions:
            if instruction.opname in _STORING_OPERATIONS:
                assigned_names.add(instruction.argval)
            elif instruction.opcode in dis.hasname:
                read_names.add(instruction.argval)
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                global_names.append(instruction.argval)
        imports += _iterate_imports(instructions)
        passed_names.update(_iterate_passed_names(instructions))
    constants = (constant for nested_code in codes for constant in nested_code.co_consts)
    return CodeSummary(
        names=tuple(dict.fromkeys(name for nested_code in codes for name in nested_code.co_names)),
        global_names=tuple(dict.fromkeys(global_names)),
        read_names=frozenset(read_names),
        assigned_names=frozenset(assigned_names),
        passed_names=frozenset(passed_names),
        strings=frozenset(_iterate_strings(tuple(constants))),
        imports=tuple(imports),
    )


def _list_instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _get_loaded_names(instruction: dis.Instruction) -> tuple[str, ...]:
    """One instruction may load two local variables."""
    opcode = instruction.opcode
    has_names = opcode in dis.hasname or opcode in dis.haslocal or opcode in dis.hasfree
    if not (has_names and instruction.opname.startswith("LOAD_")):
        return ()
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)


def _iterate_passed_names(instructions: list[dis.Instruction]) -> Iterator[str]:
    for instruction, following in itertools.pairwise(instructions):
        names = _get_loaded_names(instruction)
        yield from names[:-1] if following.opname in ("LOAD_ATTR", "STORE_ATTR") else names


def list_attributes_set_to_argument(method: FunctionType) -> list[str]:
    """Returns each `name` for which the method has `self.name = argument`, of its first one."""
    expected_names = method.__code__.co_varnames[1::-1]
    attribute_names = []
    loaded_names: tuple[str, ...] = ()
    for instruction in _list_instructions(method.__code__):
        if instruction.opname == "STORE_ATTR" and loaded_names == expected_names:
            attribute_names.append(instruction.argval)
        names = _get_loaded_names(instruction)
        loaded_names = loaded_names + names if names else ()
    return attribute_names


def _iterate_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_codes(constant)


def _iterate_strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for item in constant:
            yield from _iterate_strings(item)


def _iterate_imports(instructions: list[dis.Instruction]) -> Iterator[str]:
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            level, from_names = (step.argval for step in instructions[index - 2 : index])
            module_name = "." * level + instruction.argval
            yield module_name
            prefix = f"{module_name}." if instruction.argval else module_name
            yield from (prefix + name for name in from_names or ())


def list_imports(code: CodeType, package_name: str | None) -> list[str]:
    """Returns the absolute names of what the code imports. Some may be attributes, not modules."""
    names = []
    for name in summarize_code(code).imports:
        with contextlib.suppress(ImportError):  # A relative import outside a package.
            names.append(importlib.util.resolve_name(name, package_name))
    return names


def get_closure_values(function: FunctionType) -> dict[int, Any]:
    """Returns the values of the function's closure cells by index, without the empty cells."""
    values = {}
    for index, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            values[index] = cell.cell_contents
    return values
