"""Finding the package's regular expressions, the texts that are hardest for each, and how cost grows."""

import ast
import gc
import re
import time
from importlib import import_module
from re import _compiler, _parser
from re._constants import MAXREPEAT

_CALLS = {"compile", "sub", "subn", "match", "search", "fullmatch", "findall", "finditer", "split"}
_SAMPLES = "a \n0-_./<`:@图"


def seconds(work, text):
    """Of this thread's CPU, which other processes do not add to."""
    gc.disable()
    try:
        began = time.thread_time()
        work(text)
        return time.thread_time() - began
    finally:
        gc.enable()


def is_linear(work, make, size):
    """Ten times the text may cost 35 times as much, where quadratic work costs 100. Best of three."""
    small, large = make(size), make(10 * size)
    return any(seconds(work, large) <= 35 * seconds(work, small) + 0.01 for _ in range(3))


def patterns_in(root, path):
    """(line, compiled pattern, the method that it is used with) for each call of `re` in a source file."""
    source = (root / path).read_text()
    if not re.search(r"^import re$", source, re.M):
        return
    nodes = list(ast.walk(ast.parse(source)))
    names = {node.value: ast.unparse(node.targets[0]) for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), method)) if method in _CALLS:
                pass
            case _:
                continue
        flags = [
            arg
            for arg in (*node.args[1:], *node.keywords)
            if re.match(r"(flags=)?re\.[A-Z]", ast.unparse(arg))
        ]
        flags = eval(ast.unparse(flags[0]).removeprefix("flags=")) if flags else 0
        if method == "compile":
            uses = set(re.findall(rf"\b{re.escape(names.get(node, '?'))}\.(\w+)", source))
            method = min(uses) if uses and uses <= {"match", "fullmatch"} else "search"
        anchored = method in ("match", "fullmatch")
        yield (
            node.lineno,
            re.compile(_source_of(node.args[0], path), flags),
            method if anchored else "findall",
        )


def _source_of(node, path):
    """A part that is known only at run time, such as someone's name, becomes a plain word."""
    match node:
        case ast.Constant(value):
            return value
        case ast.JoinedStr(parts):
            return "".join(_source_of(part, path) for part in parts)
        case ast.FormattedValue(value):
            return _source_of(value, path)
        case ast.BinOp(left, ast.Add(), right):
            return _source_of(left, path) + _source_of(right, path)
    module = import_module(".".join(["hermes_troupe", *path.with_suffix("").parts]))
    try:
        return str(eval(ast.unparse(node), dict(vars(module))))
    except NameError:
        return "word"


def hard_texts(pattern):
    """For each open-ended repeat, ways to make a text that leads up to it, goes round it, and then fails."""
    tree, loops = _parser.parse(pattern.pattern, pattern.flags), set()

    def examples(items, before):
        """A few short texts that `items` matches."""
        found = [""]
        for op, value in items:
            lead = before + found[0]
            match op.name:
                case "LITERAL":
                    here = [chr(value)]
                case "IN" | "ANY" | "NOT_LITERAL":
                    one = _compiler.compile(_parser.SubPattern(tree.state, [(op, value)]))
                    listed = (
                        [
                            v if o.name == "LITERAL" else v[0]
                            for o, v in value
                            if o.name in ("LITERAL", "RANGE")
                        ]
                        if op.name == "IN"
                        else []
                    )
                    here = list(filter(one.match, [*_SAMPLES, *map(chr, listed)]))[:5] or [""]
                case "BRANCH":
                    here = [examples(branch, lead)[0] for branch in value[1]][:5]
                case "SUBPATTERN":
                    here = examples(value[3], lead)
                case "ATOMIC_GROUP":
                    here = examples(value, lead)
                case "ASSERT" | "ASSERT_NOT":
                    examples(value[1], lead)
                    here = [""]
                case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                    least, most, body = value
                    rounds = examples(body, lead)
                    if most == MAXREPEAT:
                        loops.update((before + way, each) for way in found for each in rounds if each)
                    here = [each * least for each in rounds] if least else ["", *rounds]
                case _:
                    here = [""]
            found = [*(found[0] + each for each in here), *(each + here[0] for each in found[1:])][:5]
        return found

    examples(tree, "")
    for lead, loop in sorted(loops):
        yield lambda size, lead=lead, loop=loop: lead + loop * (size // len(loop)) + "\0\n\0"
        for unit in {lead + loop, f"{lead}{loop} "}:
            yield lambda size, unit=unit: unit * (size // min(len(unit), 5)) + "\0\n\0"


def slow_text(pattern, method="findall"):
    """The start of a text on which the pattern is not linear, or None."""
    if isinstance(pattern.pattern, bytes):
        pattern = re.compile(pattern.pattern.decode(), pattern.flags)
    work = getattr(pattern, method)
    return next((make(60) for make in hard_texts(pattern) if not is_linear(work, make, 1000)), None)
