//! Agents read from real folders.

mod inheritance;
mod manifest;
mod parts;

use agent_core::FileResult as Result;
use agent_profile::{Loaded, Parts, Surroundings};
use agent_sandbox::Host;
use agent_testkit::Project;

fn read_in(project: &Project, environment: Option<&str>) -> Result<Loaded> {
    Loaded::read(
        &project.dir,
        Surroundings { host: &Host::new(project.env(), &project.home), environment, project: None },
    )
}

fn read(project: &Project) -> Loaded {
    read_in(project, None).unwrap()
}

/// With paths from the project.
fn warnings(project: &Project) -> Vec<String> {
    let start = format!("{}/", project.dir.display());
    read(project).warnings.iter().map(|warning| warning.one_line().replace(&start, "")).collect()
}

/// Each of `expected` starts one warning, and there are no others.
#[track_caller]
fn assert_warned(project: &Project, expected: &[&str]) {
    let said = warnings(project);
    let all_said = expected.iter().all(|start| said.iter().any(|said| said.starts_with(start)));
    assert!(all_said && said.len() == expected.len(), "{said:#?}");
}

fn usable<T>(parts: &Parts<T>) -> Vec<&str> {
    parts.usable().map(|(name, _)| name).collect()
}

fn agent(manifest: &str, files: &[(&str, &str)]) -> Project {
    Project::plain(&[&[("agent.yaml", manifest)], files].concat())
}

fn skill(about: &str) -> String {
    format!("---\ndescription: {about}\n---\nBody of {about}")
}
