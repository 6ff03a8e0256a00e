//! Raises or panics where a line is executed.

use super::statements::is_block;
use super::{Candidate, MutantKind};
use crate::Language;
use crate::comments::is_documentation;
use crate::test_items::list_attributes;
use crate::tree::Node;

/// `except Exception` does not catch `BaseException`.
const PYTHON_STATEMENT: &str = "raise BaseException(\"mutant\")";
const PYTHON_EXPRESSION: &str = "(_ for _ in ()).throw(BaseException(\"mutant\"))";

/// Returns the mutant that aborts before the code of `token` runs, or `None` if `token` is in no function.
pub(super) fn create_candidate(token: Node) -> Option<Candidate> {
    token.find_enclosing_function()?;
    let mut child = token;
    for parent in token.ancestors() {
        if parent.is_function() {
            return abort_in_body(parent.get_child("body")?);
        }
        if let Some(body) = find_clause_body(parent, child) {
            return abort_in_body(body);
        }
        let is_label =
            !child.is_named() || child.field() == "value" || matches!(child.kind(), "switch_label" | "case_clause");
        if is_block(parent) && !is_label {
            return abort_before(child);
        }
        child = parent;
    }
    None
}

/// If `clause` is a branch of a larger statement, returns the code that runs when that branch is taken.
fn find_clause_body<'a>(clause: Node<'a>, child: Node<'a>) -> Option<Node<'a>> {
    match clause.kind() {
        "elif_clause" => clause.get_child("condition"),
        "match_arm" => clause.get_child("value"),
        "else_clause" | "except_clause" | "catch_clause" | "finally_clause" | "case_clause" | "expression_case"
        | "type_case" | "default_case" | "communication_case" => clause.named_children().find(|node| is_block(*node)),
        "switch_case" | "switch_default" if child.field() != "body" => {
            clause.get_child("body").filter(|body| is_block(*body))
        }
        _ => None,
    }
}

/// The condition keeps the compiler from reporting the code that follows as unreachable.
fn get_abort_statement(language: Language) -> &'static str {
    match language {
        Language::Python => PYTHON_STATEMENT,
        Language::JavaScript => "throw new Error(\"mutant\");",
        Language::TypeScript | Language::Tsx => "if (true as boolean) { throw new Error(\"mutant\"); }",
        Language::Rust => "if true { panic!(\"mutant\"); };",
        Language::Go => "if true { panic(\"mutant\") };",
        Language::Java => "if (true) { throw new Error(\"mutant\"); }",
    }
}

fn abort_in_body(body: Node) -> Option<Candidate> {
    let statement = get_abort_statement(body.language());
    if !is_block(body) {
        let replacement = match body.language() {
            Language::Python => PYTHON_EXPRESSION.to_owned(),
            Language::Rust => format!("{{ {statement} {} }}", body.text()),
            Language::Java => "{ throw new Error(\"mutant\"); }".to_owned(),
            _ => format!("{{ {statement} return {}; }}", body.text()),
        };
        return Some(Candidate::new(MutantKind::Abort, body, replacement));
    }
    let is_executed =
        |node: &Node| !is_documentation(*node) && !matches!(node.kind(), "inner_attribute_item" | "label");
    if let Some(first_statement) = body.named_children().find(is_executed) {
        return abort_before(first_statement);
    }
    let closing_brace = body.children().last().filter(|node| node.text() == "}")?;
    Some(insert_text(body, closing_brace.start(), statement.to_owned()))
}

fn abort_before(statement: Node) -> Option<Candidate> {
    let abort = get_abort_statement(statement.language());
    if statement.kind() == "explicit_constructor_invocation" {
        return Some(insert_text(statement, statement.end(), format!(" {abort}")));
    }
    if statement.language() != Language::Python {
        let start = list_attributes(statement).first().unwrap_or(&statement).start();
        return Some(insert_text(statement, start, format!("{abort} ")));
    }
    if let Some(header) = statement.get_child("condition").or_else(|| statement.get_child("right")) {
        return Some(Candidate::new(MutantKind::Abort, header, PYTHON_EXPRESSION));
    }
    if !statement.subtree().any(is_block) {
        return Some(insert_text(statement, statement.start(), format!("{abort}; ")));
    }
    // A compound statement must start its line.
    let indentation = statement.file().get_text()[..statement.start()].rsplit('\n').next()?;
    Some(insert_text(statement, statement.start(), format!("{abort}\n{indentation}")))
}

fn insert_text(node: Node, offset: usize, text: String) -> Candidate {
    Candidate::for_range(MutantKind::Abort, node, offset..offset, text)
}
