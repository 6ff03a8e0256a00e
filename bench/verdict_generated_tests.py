"""Builds the tests of the `name-exists` and `source-text` variants, which check no behaviour."""

import ast
import json
import posixpath
import re

from verdict_assertions import get_sibling_path, split_go_declarations
from verdict_history import Commit, FileChange, find_added_lines
from verdict_syntax import find_closing_bracket, mask_literals, remove_rust_tests

MIN_LINE_LENGTH = 8
MAX_LITERAL_LENGTH = 60


def list_python_names(body: list[ast.stmt]) -> list[str]:
    names = []
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.append(node.name)
        if isinstance(node, ast.ClassDef):
            names += [f"{node.name}.{name}" for name in list_python_names(node.body)]
        if isinstance(node, ast.Assign):
            names += [target.id for target in node.targets if isinstance(target, ast.Name)]
        if isinstance(node, ast.AnnAssign) and node.value and isinstance(node.target, ast.Name):
            names.append(node.target.id)
    return [name for name in names if not re.search(r"(^|\.)__\w*[^_]$", name)]


def list_rust_names(text: str) -> list[str]:
    """Returns an expression for each non-generic function, constant and type, as a child module would write it."""
    masked = mask_literals(remove_rust_tests(text), "rust")
    value_pattern = r"(?:pub\S* )?(?:(?:const )?fn (\w+)\((?![^{]*impl )|(?:const|static) (\w+):)"
    names = [f"super::{match[1] or match[2]}" for match in re.finditer(rf"(?m)^{value_pattern}", masked)]
    names += [f"None::<super::{name}>" for name in re.findall(r"(?m)^(?:pub\S* )?(?:struct|enum) (\w+)[ (;]", masked)]
    for block in re.finditer(r"(?m)^impl (\w+) \{", masked):
        body = masked[block.end() : find_closing_bracket(masked, block.end() - 1)]
        names += [
            f"super::{block[1]}::{item[1] or item[2]}" for item in re.finditer(rf"(?m)^    {value_pattern}", body)
        ]
    return names


def list_go_names(text: str) -> list[str]:
    """Returns an expression for each non-generic top-level declaration."""
    names = []
    for name, declaration in split_go_declarations(text).items():
        if name != "init" and "[" not in name and f"{name}[" not in declaration.partition("\n")[0]:
            expression = re.sub(r"^\((?:\w+ )?\*?(\w+)\) ", r"(*\1).", name)
            names.append(f"new({name})" if declaration.startswith("type") else expression)
    return names


def list_names(text: str, language: str | None) -> list[str]:
    """Returns the names in `text` that a test can refer to."""
    match language:
        case "python":
            return list_python_names(ast.parse(text).body)
        case "rust":
            return list_rust_names(text)
        case "go":
            return list_go_names(text)
        case _:
            return re.findall(r"(?m)^(?:export (?:async )?(?:function|const|class) |(?:module\.)?exports\.)(\w+)", text)


def find_test_path(commit: Commit, language: str) -> str | None:
    """Returns the path of a new test file beside one of the commit's own."""
    for change in commit.changes:
        if change.language == language and change.changes_tests() and re.search(r"\b(test_?\w*|it)\(", change.new_text):
            return get_sibling_path(change.path, "_generated")
    return None


def build_python_test(commit: Commit, module: str, condition: str) -> dict[str, str]:
    path = find_test_path(commit, "python") or "tests/test_generated.py"
    path = posixpath.join(posixpath.dirname(path), "test_generated.py")
    return {path: f"import {module}\n\n\ndef test_change():\n    assert {condition}\n"}


def build_javascript_test(commit: Commit, source_path: str, name: str | None, line: str | None) -> dict[str, str]:
    """Checks that `source_path` exports `name` or else contains `line`, in the style of the commit's own tests."""
    path = find_test_path(commit, "javascript")
    if path is None:
        return {}
    example = next(change.new_text for change in commit.changes if get_sibling_path(change.path, "_generated") == path)
    is_module = re.search(r"(?m)^import ", example) is not None
    semicolon = ";" if re.search(r"(?m);$", example) else ""
    imports = {"assert": "node:assert"}
    function = "it"
    if runner := re.search(r"""['"](vitest|node:test|@jest/globals|ava|tape|tap)['"]""", example):
        function = "test"
        imports["test" if runner[1] in ("ava", "tape") else "{ test }"] = runner[1]
    if name is not None:
        specifier = re.sub(r"\.ts$", ".js", posixpath.relpath(source_path, posixpath.dirname(path) or "."))
        imports["* as subject" if is_module else "subject"] = specifier if specifier[0] == "." else f"./{specifier}"
        condition = f"'{name}' in subject"
    else:
        imports["{ readFileSync }"] = "node:fs"
        condition = f"readFileSync('{source_path}', 'utf8').includes({line!r})"
    template = "import {} from '{}'" if is_module else "const {} = require('{}')"
    header = "".join(f"{template.format(*item)}{semicolon}\n" for item in imports.items())
    body = f"{function}('has the change', () => {{\n  assert.ok({condition}){semicolon}\n}}){semicolon}\n"
    if runner and runner[1] in ("ava", "tape", "tap"):
        body = body.replace("() => {", "async t => {").replace("\n})", f"\n  t.pass(){semicolon}\n}})")
    directive = "" if is_module else f"'use strict'{semicolon}\n\n"
    return {path: f"{directive}{header}\n{body}"}


def build_go_test(change: FileChange, packages: list[str], condition: str) -> dict[str, str]:
    package_clause = re.findall(r"(?m)^package \w+", change.new_text)[0]
    imports = "".join(f'\t"{package}"\n' for package in [*packages, "testing"])
    body = f'func TestChange(t *testing.T) {{\n\tif {condition} {{\n\t\tt.Fatal("the change is missing")\n\t}}\n}}\n'
    path = posixpath.join(posixpath.dirname(change.path), "generated_test.go")
    return {path: f"{package_clause}\n\nimport (\n{imports})\n\n{body}"}


def build_name_test(commit: Commit, sources: dict[str, str]) -> dict[str, str]:
    """Returns the files to write over `sources`, or none if the commit adds no name that a test can refer to."""
    for change in commit.source_changes:
        old_names = list_names(change.old_text, change.language)
        name = next((name for name in list_names(change.new_text, change.language) if name not in old_names), None)
        if name is None:
            continue
        match change.language:
            case "python":
                module = re.sub(r"^src/|(/__init__)?\.py$", "", change.path).replace("/", ".")
                owner, _, attribute = f"{module}.{name}".rpartition(".")
                return build_python_test(commit, module, f'hasattr({owner}, "{attribute}")')
            case "go":
                return build_go_test(change, ["reflect"], f"reflect.TypeOf({name}) == nil")
            case "rust":
                assertion = f"assert!(!core::any::type_name_of_val(&{name}).is_empty());"
                function = f"    #[test]\n    fn name_exists() {{\n        {assertion}\n    }}\n"
                return {change.path: f"{sources[change.path]}\n#[cfg(test)]\nmod generated_tests {{\n{function}}}\n"}
            case _:
                return build_javascript_test(commit, change.path, name, None)
    return {}


def build_source_text_test(commit: Commit, sources: dict[str, str]) -> dict[str, str]:
    """Returns a test file that searches a source file for a line of code that the commit adds."""
    for change in commit.source_changes:
        text = sources[change.path]
        lines = [line.strip()[:MAX_LITERAL_LENGTH] for line in text.split("\n")]
        candidates = [
            lines[index]
            for index in sorted(find_added_lines(change.old_text, text))
            if len(lines[index]) >= MIN_LINE_LENGTH
            and lines[index].isascii()
            and lines[index] not in change.old_text
            and not lines[index].startswith(("#", "//", "/*", "*"))
        ]
        if not candidates:
            continue
        literal = json.dumps(candidates[0])
        match change.language:
            case "python":
                condition = f'{literal} in pathlib.Path("{change.path}").read_text(encoding="utf-8")'
                return build_python_test(commit, "pathlib", condition)
            case "go":
                read = f'text, _ := os.ReadFile("{posixpath.basename(change.path)}")'
                return build_go_test(change, ["os", "strings"], f"{read}; !strings.Contains(string(text), {literal})")
            case "rust":
                crate_directory = change.path.rpartition("src/")[0]
                read = f'include_str!("../{change.path.removeprefix(crate_directory)}")'
                function = f"#[test]\nfn has_change() {{\n    assert!({read}.contains({literal}));\n}}\n"
                return {f"{crate_directory}tests/generated.rs": f"//! Checks the change.\n\n{function}"}
            case _:
                return build_javascript_test(commit, change.path, None, candidates[0])
    return {}
