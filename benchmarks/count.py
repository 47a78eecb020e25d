"""Count the lines and the tuned numbers of a checkout's reconstruction code.

That is all of `deepphasecut/` except cli, formats, training, report, evaluation, config, callbacks,
datamodules and experiments.

A line counts unless it is blank, a comment, or part of a docstring (any string that stands as a statement).

Each numeric literal counts as a tuned number, once for each place, unless it is structural:
- 0, 1, 2 or 0.5, with either sign, or a guard of 1e-12 or less;
- an exponent: the right side of `**`, or the last argument of `pow`;
- an index: a whole number that is a subscript, or a bound of a slice;
- an axis: a whole number given as `dim=` or `axis=`, or to a method that takes axes, or compared with `ndim`;
- a format width: in a format specification, or the digits of `round`.

The rule can't tell a tuned number from a paper's constant or a limit of size, so those count too.
"""

import argparse
import ast
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

LEFT_OUT = {
    *("cli", "formats", "training", "report", "evaluation"),
    *("config", "callbacks", "datamodules", "experiments"),
}
PLAIN = (0, 0.5, 1, 2)
GUARD = 1e-12
AXIS_KEYWORDS = {"dim", "dims", "axis", "axes", "start_dim", "end_dim"}
AXIS_METHODS = {
    *("sum", "mean", "std", "var", "prod", "cumsum", "any", "all", "amax", "amin", "argmax", "argmin"),
    *("flatten", "squeeze", "unsqueeze", "unbind", "movedim", "permute", "transpose", "swapaxes", "flip"),
}


def lines_of_code(lines: list[str], tree: ast.AST) -> int:
    prose: set[int] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Constant(str())):
                prose.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return sum(line.strip()[:1] not in ("", "#") and at not in prose for at, line in enumerate(lines, 1))


def whole_numbers(*nodes: ast.AST | None) -> Iterator[ast.AST]:
    """Yield those that stand alone, signed, or in a tuple, a list or a slice. Those in arithmetic don't."""
    for node in nodes:
        match node:
            case ast.Constant(int()):
                yield node
            case ast.UnaryOp() | ast.Tuple() | ast.List() | ast.Slice():
                yield from whole_numbers(*ast.iter_child_nodes(node))


def structural(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what this node uses as an exponent, an index, an axis or a format width."""
    match node:
        case ast.BinOp(_, ast.Pow(), power) | ast.Call(
            ast.Attribute(_, "pow") | ast.Name("pow"), [*_, power]
        ):
            yield from ast.walk(power)
        case ast.Subscript(_, index):
            yield from whole_numbers(index)
        case ast.keyword(name, value) if name in AXIS_KEYWORDS:
            yield from whole_numbers(value)
        case ast.Call(ast.Attribute(_, name), arguments) if name in AXIS_METHODS:
            yield from whole_numbers(*arguments)
        case ast.Compare(ast.Attribute(_, "ndim"), _, others):
            yield from whole_numbers(*others)
        case ast.FormattedValue(format_spec=ast.JoinedStr() as specification):
            yield from ast.walk(specification)
        case ast.Call(ast.Attribute(_, "round") | ast.Name("round"), [*_, digits]):
            yield from whole_numbers(digits)


def tuned_numbers(tree: ast.AST) -> list[ast.Constant]:
    excused = {part for node in ast.walk(tree) for part in structural(node)}
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Constant(int() | float() | complex() as value) if node not in excused:
                if abs(value) not in PLAIN and abs(value) > GUARD:
                    found.append(node)
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the folder that holds deepphasecut/")
    parser.add_argument("--list", action="store_true", help="also print each tuned number, with its line")
    options = parser.parse_args()
    package = options.checkout / "deepphasecut"
    if not (package / "__init__.py").is_file():
        parser.error(f"{options.checkout} holds no package deepphasecut/.")

    code: Counter[str] = Counter()
    numbers: Counter[str] = Counter()
    for path in sorted(package.rglob("*.py")):
        name = path.relative_to(package)
        if name.parts[0].removesuffix(".py") in LEFT_OUT:
            continue
        text = path.read_text("utf-8")
        lines, tree = text.split("\n"), ast.parse(text, path)
        part, tuned = name.parts[0] if len(name.parts) > 1 else "(root)", tuned_numbers(tree)
        code[part] += lines_of_code(lines, tree)
        numbers[part] += len(tuned)
        for node in tuned if options.list else ():
            print(f"{name.as_posix()}:{node.lineno}: {node.value!r}  in  {lines[node.lineno - 1].strip()}")

    print("| Part | Lines | Tuned numbers |\n| --- | --- | --- |")
    for part in sorted(code):
        print(f"| {part} | {code[part]} | {numbers[part]} |")
    print(f"| Total | {code.total()} | {numbers.total()} |")


if __name__ == "__main__":
    main()
