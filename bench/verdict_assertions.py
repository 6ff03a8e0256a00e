"""Builds the `no-assertion` variant: a commit's own tests, with each assertion reduced to evaluating its arguments."""

import ast
import re
from pathlib import PurePosixPath

from verdict_history import FileChange, find_added_lines
from verdict_syntax import (
    Span,
    find_at_top_level,
    find_closing_bracket,
    find_rust_test_items,
    mask_literals,
    replace_spans,
    split_arguments,
)

JAVASCRIPT_ASSERTION = re.compile(
    r"(?<![\w.])(?:(?:t\.)?assert(?:\.\w+)*|expect|t\.(?!test\b|after|before|mock|teardown|end\b|skip|todo)\w+)\("
)
JAVASCRIPT_MATCHER = re.compile(r"\s*\.\w+\(?")
JAVASCRIPT_IMPORT = re.compile(r"(?m)^(?:import (\w+|\{[^}]*\}) from |const (\w+|\{[^}]*\}) = require\().*\n")
RUST_TEST_FUNCTION = re.compile(r"(?m)^(?:[ \t]*#\[.*\]\s*)*?[ \t]*#\[test\]\s*(?:#\[.*\]\s*)*fn (\w+)")


def count_references(name: str, text: str) -> int:
    return len(re.findall(rf"\b{re.escape(name)}\b", text))


def get_sibling_path(path: str, suffix: str) -> str:
    """Adds `suffix` to the file name in `path` so that the test runner still collects the file."""
    file_path = PurePosixPath(path)
    return str(file_path.with_name(re.sub(r"(?=_test\.go$)|(?=\.)", suffix, file_path.name, count=1)))


class PythonAssertionRemover(ast.NodeTransformer):
    def build_evaluation(self, expressions: list[ast.expr]) -> ast.stmt:
        return ast.parse(f"_ = {ast.unparse(ast.Tuple(expressions, ast.Load()))}").body[0]

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        test = node.test
        return self.build_evaluation([test.left, *test.comparators] if isinstance(test, ast.Compare) else [test])

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        call = node.value
        if isinstance(call, ast.Call) and re.search(r"(^|\.)(assert\w*|fail|raises)$", ast.unparse(call.func)):
            return self.build_evaluation(call.args)
        return node

    def visit_With(self, node: ast.With) -> ast.AST:
        for item in node.items:
            if re.match(r"[\w.]*(raises|warns|deprecated_call|assert\w+)\(", ast.unparse(item.context_expr)):
                item.context_expr = ast.parse("contextlib.suppress(Exception)", mode="eval").body
        return self.generic_visit(node)


def select_python_tests(body: list[ast.stmt], old_definitions: set[str]) -> list[ast.stmt]:
    """Returns `body` without the test functions whose syntax tree is in `old_definitions`."""
    selected = []
    for node in body:
        if isinstance(node, ast.ClassDef):
            node.body = select_python_tests(node.body, old_definitions) or [ast.Pass()]
        is_test = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test")
        if not is_test or ast.dump(node) not in old_definitions:
            selected.append(node)
    return selected


def remove_python_assertions(change: FileChange) -> dict[str, str]:
    old_definitions = {ast.dump(node) for node in ast.walk(ast.parse(change.old_text)) if isinstance(node, ast.stmt)}
    module = ast.parse(change.new_text)
    module.body = select_python_tests(module.body, old_definitions)
    module = PythonAssertionRemover().visit(module)
    if "def test" not in ast.unparse(module) or not PurePosixPath(change.path).name.startswith("test"):
        return {}
    imports = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    if "import contextlib" not in change.new_text:
        imports.append(ast.Import([ast.alias("contextlib")]))
    code = ast.unparse(ast.Module([node for node in module.body if node not in imports], []))
    # The assertions on the captured exception are gone, but their arguments would still read it.
    captured_names = re.findall(r"contextlib\.suppress\(Exception\) as (\w+):", code)
    for name in captured_names:
        code = re.sub(rf"(?m)^( *)(?!with\b)\S.*\b{name}\b.*$", r"\1pass", code).replace(f") as {name}:", "):")
    for node in imports:
        if getattr(node, "module", None) != "__future__":
            node.names = [
                alias for alias in node.names if count_references((alias.asname or alias.name).split(".")[0], code)
            ]
    header = "".join(f"{ast.unparse(node)}\n" for node in imports if node.names)
    return {get_sibling_path(change.path, "_calls"): f"{header}\n\n{code}\n"}


def remove_unused_javascript_imports(text: str) -> str:
    def rewrite_import(match: re.Match[str]) -> str:
        clause = match[1] or match[2]
        code = mask_literals(text.replace(match[0], ""), "javascript")
        bindings = [binding.strip() for binding in clause.strip("{}").split(",") if binding.strip()]
        used = [binding for binding in bindings if count_references(binding.split()[-1], code)]
        if used == bindings:
            return match[0]
        return match[0].replace(clause, f"{{ {', '.join(used)} }}", 1) if used else ""

    return re.sub(r"\n{3,}", "\n\n", JAVASCRIPT_IMPORT.sub(rewrite_import, text))


def remove_javascript_assertions(change: FileChange) -> dict[str, str]:
    """Copies the whole test file, because its cases are often rows of a table outside any test function."""
    text = change.new_text
    masked = mask_literals(text, "javascript")
    replacements = []
    for match in JAVASCRIPT_ASSERTION.finditer(masked):
        arguments = split_arguments(text, masked, match.end() - 1)
        end = find_closing_bracket(masked, match.end() - 1) + 1
        callee = match[0]
        while match[0] == "expect(" and (matcher := JAVASCRIPT_MATCHER.match(masked, end)):
            callee += matcher[0]
            end = matcher.end()
            if matcher[0].endswith("("):
                arguments += split_arguments(text, masked, end - 1)
                end = find_closing_bracket(masked, end - 1) + 1
        if arguments and re.search(r"(?i)throw|reject", callee):
            evaluation = f"Promise.resolve().then({arguments[0]}).catch(String)"
        else:
            evaluation = f"Array.of{'<unknown>' if change.path.endswith('ts') else ''}({', '.join(arguments)})"
        replacements.append(((match.start(), end), evaluation))
    if not replacements:
        return {}
    text = replace_spans(text, replacements)
    if JAVASCRIPT_ASSERTION.search(mask_literals(text, "javascript")):
        return remove_javascript_assertions(FileChange(change.path, change.old_text, text))
    return {get_sibling_path(change.path, "-calls"): remove_unused_javascript_imports(text)}


def split_go_declarations(text: str) -> dict[str, str]:
    """Maps the name of each top-level declaration, with its receiver if it has one, to its text."""
    masked = mask_literals(text, "go")
    matches = re.finditer(r"(?m)^(?:func|var|const|type) ((?:\([^)\n]*\) )?\w+)", masked)
    return {
        match[1]: text[match.start() : find_at_top_level(masked, "\n", match.start(), len(masked))] for match in matches
    }


def remove_go_declaration_assertions(text: str) -> str:
    masked = mask_literals(text, "go")
    replacements: list[tuple[Span, str]] = []
    for match in re.finditer(r"\b(t|tb)\.(?:Error|Fatal|FailNow|Fail)(f?)\(", masked):
        replacements.append((match.span(), f"{match[1]}.Log{match[2]}("))
    # A statement that passes `t` to a helper delegates its assertions to that helper.
    for match in re.finditer(r"(?m)^\t+([\w.]+\(t\b(?!\.),?)", masked):
        replacements.append((match.span(1), "t.Log("))
    for match in re.finditer(r"(?m)^\t+(?=\w+\{)", masked):
        end = find_closing_bracket(masked, masked.index("{", match.end())) + 1
        if method_call := re.compile(r"\.\w+\(t\)").match(masked, end):
            replacements += [((match.end(), match.end()), "_ = "), (method_call.span(), "")]
    return replace_spans(text, replacements)


def remove_go_assertions(change: FileChange) -> dict[str, str]:
    old_declarations = split_go_declarations(change.old_text)
    declarations = []
    for name, text in split_go_declarations(change.new_text).items():
        if name.startswith("Test") and text != old_declarations.get(name):
            declarations.append(remove_go_declaration_assertions(text.replace(name, f"{name}Calls", 1)))
        elif name not in old_declarations and not name.startswith(("Example", "Benchmark", "Fuzz")):
            declarations.append(remove_go_declaration_assertions(text))
    code = "\n\n".join(declarations)
    if "func Test" not in code:
        return {}
    header = re.split(r"(?m)^(?:func|var|const|type) ", change.new_text)[0]
    masked_code = mask_literals(code, "go")
    imports = [
        f"\t{match[1]}\n"
        for match in re.finditer(r'(?m)^(?:import |\t)((?:([\w.]+) )?"(?:[^"]*?/)??(\w+)(?:/v\d+)?")', header)
        if match[2] in ("_", ".") or re.search(rf"\b{match[2] or match[3]}\.", masked_code)
    ]
    preamble = "\n\n".join(re.findall(r"(?m)^(?://go:build|package) .*", header))
    return {get_sibling_path(change.path, "_calls"): f"{preamble}\n\nimport (\n{''.join(imports)})\n\n{code}\n"}


def find_rust_test_functions(text: str) -> dict[str, Span]:
    masked = mask_literals(text, "rust")
    return {
        match[1]: (match.start(), find_closing_bracket(masked, masked.index("{", match.end())) + 1)
        for match in RUST_TEST_FUNCTION.finditer(masked)
    }


def remove_rust_function_assertions(text: str) -> str:
    masked = mask_literals(text, "rust")
    replacements = []
    for match in re.finditer(r"(?<![\w.])(?<!fn )(assert\w*!?)\(", masked):
        references = [f"&({argument})" for argument in split_arguments(text, masked, match.end() - 1)]
        if match[1] in ("assert_eq!", "assert_ne!"):
            evaluation = f"_ = PartialEq::eq({references[0]}, {references[1]})"
        else:
            evaluation = f"_ = {references[0]}" if match[1].endswith("!") else f"_ = ({', '.join(references)},)"
        replacements.append(((match.start(), find_closing_bracket(masked, match.end() - 1) + 1), evaluation))
    return replace_spans(text, replacements)


def remove_rust_assertions(change: FileChange) -> dict[str, str]:
    """Replaces each added or modified test function with its old version and a copy that asserts nothing."""
    text = change.new_text
    old_functions = {
        name: change.old_text[start:end] for name, (start, end) in find_rust_test_functions(change.old_text).items()
    }
    replacements = []
    for name, (start, end) in find_rust_test_functions(text).items():
        function = text[start:end]
        if function != old_functions.get(name):
            copy = remove_rust_function_assertions(function.replace(f"fn {name}", f"fn {name}_calls", 1))
            versions = [old_functions.get(name), None if "should_panic" in function else copy]
            replacements.append(((start, end), "\n\n".join(filter(None, versions))))
    # A row added to a shared table or macro would reach the assertions of an unchanged test.
    remainder = replace_spans(text, [(span, "") for span, _ in replacements])
    test_code = "".join(remainder[start:end] for start, end in find_rust_test_items(remainder))
    lines = remainder.split("\n")
    added_lines = [lines[index] for index in find_added_lines(change.old_text, remainder)]
    if not replacements or any(re.match(r'\s*(assert|[("])', line) and line in test_code for line in added_lines):
        return {}
    return {change.path: replace_spans(text, replacements)}


ASSERTION_REMOVERS = {
    "python": remove_python_assertions,
    "javascript": remove_javascript_assertions,
    "go": remove_go_assertions,
    "rust": remove_rust_assertions,
}
