"""Settings as people write them, in YAML files and as options. Both become options, to be read alike."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

import yaml

from deepphasecut.config import DEFAULTS
from deepphasecut.runtime.errors import InputError

_GROUPS = {name.partition(".")[0] for name in DEFAULTS if "." in name}
_PAIRS = ("instrument.photons", "instrument.blur", "instrument.centre")


def given_options(arguments: Sequence[str]) -> list[str]:
    """Return the command line's options, with their names checked."""
    options = []
    for argument in arguments:
        name, equals, text = argument[2:].partition("=")
        if argument.startswith("--"):
            _check_name(name, "the options")
            argument = _option(name, text) if equals else argument
        options.append(argument)
    return options


def file_options(path: Path) -> dict[str, str]:
    """Return each of a file's settings as an option, with the place where it stands."""
    try:
        # Nodes keep values as they were typed. Loaded, 1.10 would be 1.1, and a repeated key would be lost.
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{path}, line {line}, is not valid YAML: {cause}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} can't be read as YAML in UTF-8: {str(error).splitlines()[0]}.") from error
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold settings, such as `loss: {{kappa: 20}}`.")

    options, lines = {}, dict[str, int]()
    for name, line, node in _entries(root):
        place = f"{path}, line {line}"
        _check_name(name, place)
        if name in lines:
            raise InputError(f"{place}, sets {name} again, after line {lines[name]}. Keep one of them.")
        lines[name] = line
        options[_option(name, _text(name, node, place))] = place
    return options


def _entries(mapping: yaml.MappingNode, prefix: str = "") -> Iterator[tuple[str, int, yaml.Node]]:
    """Yield each dotted name with its line and its value. A group may be empty."""
    for key, node in mapping.value:
        name = prefix + (key.value if isinstance(key, yaml.ScalarNode) else "?")
        if isinstance(node, yaml.MappingNode) and node.value and not prefix and name not in DEFAULTS:
            yield from _entries(node, f"{name}.")
        elif name not in _GROUPS or not (_is_null(node) or node.value == []):
            yield name, key.start_mark.line + 1, node


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _text(name: str, node: yaml.Node, place: str) -> str:
    if _is_null(node):
        return "" if isinstance(DEFAULTS[name], str) else "null"
    if isinstance(node, yaml.ScalarNode):
        return node.value
    several = isinstance(DEFAULTS[name], list) or name in _PAIRS
    if several and all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return f"[{', '.join(item.value for item in node.value)}]"
    raise InputError(f"{place}: {name} must be {'a plain list' if several else 'one value'}.")


def _option(name: str, text: str) -> str:
    """A count may be written as 1e5 or 010, which YAML takes for a float and for octal."""
    if type(DEFAULTS[name]) is int or name == "validation.images":
        with suppress(ValueError):
            text = str(int(float(text))) if float(text).is_integer() else text
    return f"--{name}={text}"


def _check_name(name: str, place: str) -> None:
    """Refuse an unknown name with the nearest one, also where its group is missing or wrong."""

    def likeness(known: str) -> float:
        pairs = ((name, known), (name.rpartition(".")[2], known.rpartition(".")[2]))
        return sum(SequenceMatcher(None, typed.lower(), right).ratio() for typed, right in pairs)

    if name in DEFAULTS:
        return
    nearest, group = max(DEFAULTS, key=likeness), name.partition(".")[0] + "."
    hint = f" Did you mean {nearest!r}?" if likeness(nearest) > 1.2 and name not in _GROUPS else ""
    members = ", ".join(known for known in DEFAULTS if known.startswith(group))
    choices = f"The group has {members}." if members else "--help lists them all."
    raise InputError(f"Unknown {name!r} in {place}.{hint} {choices}")
