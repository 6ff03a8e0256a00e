//! JUnit XML. A test's id is `classname.name`, or `name` if it has no class.

use agent_core::pattern;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::cause::classify_exception;
use super::{FailureCause, RunnerReport, TestCase, TestFailure, TestOutcome};

/// `None` if there are no `documents`. A malformed document makes the report unfinished.
pub(super) fn parse_documents(documents: &[String]) -> Option<RunnerReport> {
    if documents.is_empty() {
        return None;
    }
    let mut report = RunnerReport::default();
    for document in documents {
        if parse_document(document, &mut report).is_none() {
            report.tests.is_unfinished = true;
        }
    }
    report.finish(Some(report.count_cases()));
    Some(report)
}

struct Suite {
    name: String,
    file: Option<String>,
}

struct OpenCase {
    name: String,
    class_name: String,
    file: Option<String>,
    is_skipped: bool,
    problem: Option<Problem>,
}

/// A `<failure>` or `<error>` element.
struct Problem {
    is_error: bool,
    exception_type: String,
    message: String,
    body: String,
    is_open: bool,
}

fn parse_document(document: &str, report: &mut RunnerReport) -> Option<()> {
    let mut reader = Reader::from_str(document);
    reader.config_mut().expand_empty_elements = true;
    let mut suites: Vec<Suite> = Vec::new();
    let mut open_case: Option<OpenCase> = None;
    let mut has_root = false;
    let mut depth = 0_usize;
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => {
                depth += 1;
                match (element.name().as_ref(), &mut open_case) {
                    ("testsuites", _) => has_root = true,
                    ("testsuite", _) => {
                        has_root = true;
                        let name = read_attribute(&element, "name").unwrap_or_default();
                        suites.push(Suite { name, file: read_attribute(&element, "file") });
                    }
                    ("testcase", _) => open_case = Some(OpenCase::new(&element, suites.last())),
                    ("skipped", Some(case)) => case.is_skipped = true,
                    ("failure" | "error", Some(case)) if case.problem.is_none() => {
                        case.problem = Some(Problem::new(&element));
                    }
                    _ => {}
                }
            }
            Event::End(element) => {
                depth = depth.checked_sub(1)?;
                if let Some(problem) = open_case.as_mut().and_then(|case| case.problem.as_mut()) {
                    problem.is_open = false;
                }
                match element.name().as_ref() {
                    "testsuite" => _ = suites.pop(),
                    "testcase" => open_case.take()?.add_to(report),
                    _ => {}
                }
            }
            Event::Text(text) => append_body(&mut open_case, &text.xml10_content()),
            Event::CData(text) => append_body(&mut open_case, &text.xml10_content()),
            Event::GeneralRef(reference) => {
                let source = format!("&{};", reference.xml10_content());
                append_body(&mut open_case, &quick_xml::escape::unescape(&source).unwrap_or_default());
            }
            Event::Eof => return (has_root && depth == 0).then_some(()),
            _ => {}
        }
    }
}

fn append_body(open_case: &mut Option<OpenCase>, text: &str) {
    if let Some(OpenCase { problem: Some(problem), .. }) = open_case
        && problem.is_open
    {
        problem.body.push_str(text);
    }
}

fn read_attribute(element: &BytesStart, name: &str) -> Option<String> {
    let attribute = element.try_get_attribute(name).ok()??;
    let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
    (!value.is_empty()).then(|| value.into_owned())
}

impl OpenCase {
    fn new(element: &BytesStart, suite: Option<&Suite>) -> Self {
        let class_name = read_attribute(element, "classname").or_else(|| suite.map(|suite| suite.name.clone()));
        let file = read_attribute(element, "file").or_else(|| suite?.file.clone());
        Self {
            name: read_attribute(element, "name").unwrap_or_default(),
            class_name: class_name.unwrap_or_default(),
            file: file.filter(|file| !file.starts_with('/')).map(|file| file.trim_start_matches("./").to_owned()),
            is_skipped: false,
            problem: None,
        }
    }

    fn add_to(self, report: &mut RunnerReport) {
        let outer_class = get_outer_class(&self.class_name);
        let outcome = match &self.problem {
            Some(problem) => TestOutcome::Failed(problem.to_failure(outer_class)),
            None if self.is_skipped => TestOutcome::Skipped,
            None => TestOutcome::Passed,
        };
        let id =
            if self.class_name.is_empty() { self.name.clone() } else { format!("{}.{}", self.class_name, self.name) };
        let file = self.file.as_deref().unwrap_or(outer_class);
        report.add_case(&id, TestCase::new(strip_parameters(&self.name), file, outcome));
    }
}

impl Problem {
    fn new(element: &BytesStart) -> Self {
        Self {
            is_error: element.name().as_ref() == "error",
            exception_type: read_attribute(element, "type").unwrap_or_default(),
            message: read_attribute(element, "message").unwrap_or_default(),
            body: String::new(),
            is_open: true,
        }
    }

    fn to_failure(&self, outer_class: &str) -> TestFailure {
        let mut failure = TestFailure { cause: self.classify(), ..TestFailure::default() };
        let text = if self.message.is_empty() { &self.body } else { &self.message };
        for line in text.lines().filter(|line| !line.trim_start().starts_with("at ")) {
            failure.append_line(line);
        }
        locate_jvm_failure(&mut failure, &self.body, outer_class);
        failure
    }

    /// Many writers use `<failure>` for every exception, so an exception's name takes precedence over the element's.
    fn classify(&self) -> FailureCause {
        if self.message == "collection failure" {
            return FailureCause::Load;
        }
        let typed_message = format!("{}: {}", self.exception_type, self.message);
        let names_exception = pattern!(r"^[\w.:$]*(Error|Exception|Failure|Failed)\b|^assert\b");
        let first_body_line = self.body.trim_start().lines().next().unwrap_or_default();
        let candidates = [typed_message.as_str(), &self.message, first_body_line];
        // Node's runner puts its own failure type, such as `testCodeFailure`, in `type`.
        if pattern!(r"^(test|hook)\w*Failure$").is_match(&self.exception_type) {
            let cause = pattern!(r"cause: (.*)").captures(&self.body);
            return cause.map_or(FailureCause::Unknown, |captures| classify_exception(&captures[1]));
        }
        match candidates.into_iter().find(|line| names_exception.is_match(line)) {
            Some(line) => classify_exception(line),
            None if self.is_error => FailureCause::Exception,
            None => FailureCause::Assertion,
        }
    }
}

/// `com.example.Outer` for `com.example.Outer$Nested`.
pub(crate) fn get_outer_class(class_name: &str) -> &str {
    class_name.split('$').next().unwrap_or(class_name)
}

/// `adds` for `adds(int)[1]`. A title with spaces stays whole.
pub(crate) fn strip_parameters(name: &str) -> &str {
    match pattern!(r"^[\w$]+[(\[{]").find(name) {
        Some(found) => &name[..found.end() - 1],
        None => name,
    }
}

/// Sets the location to the innermost frame of `stack_trace` that is in `outer_class`.
pub(crate) fn locate_jvm_failure(failure: &mut TestFailure, stack_trace: &str, outer_class: &str) {
    let frames = pattern!(r"at (?:\S*/)?([\w.$<>]+)\(([\w$]+\.\w+):(\d+)\)").captures_iter(stack_trace);
    for frame in frames {
        if frame[1].strip_prefix(outer_class).is_some_and(|rest| rest.starts_with(['.', '$'])) {
            failure.set_location(frame[2].to_owned(), &frame[3]);
            return;
        }
    }
}
