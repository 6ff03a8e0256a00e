//! Maven and Gradle. Their setup runs the tests, since nothing else downloads all that the tests need.

mod gradle_test;
mod surefire;

use crate::package::{Package, PackagePlan, PlannedGate};
use crate::toolchain::{Runner, Toolchain};
use crate::{GateKind, ManifestError};

pub(crate) struct Maven;

impl Toolchain for Maven {
    fn name(&self) -> &'static str {
        "maven"
    }

    fn manifest_names(&self) -> &'static [&'static str] {
        &["pom.xml"]
    }

    fn plan_package(&self, package: Package) -> Result<PackagePlan, ManifestError> {
        let program = if package.has_file("mvnw") && !package.files.has_program("mvn") { "./mvnw" } else { "mvn" };
        let maven = format!(
            "MAVEN_USER_HOME=\"$GIT_AGENT_DOWNLOADS/maven\" {program} -B \
             -Dmaven.repo.local=\"$GIT_AGENT_DOWNLOADS/maven/repository\""
        );
        let setup = format!(
            "{maven} -q dependency:go-offline && {{ {maven} -q test -Dmaven.test.failure.ignore; {maven} -q clean; }}"
        );
        let test = PlannedGate::new("test", GateKind::Test, format!("{maven} --offline --fail-at-end test"));
        Ok(PackagePlan { setup_commands: vec![setup], gates: vec![test] })
    }

    fn list_runners(&self) -> &'static [&'static dyn Runner] {
        &[&surefire::Surefire]
    }

    fn classify_tool(&self, program: &str, arguments: &[&str]) -> Option<GateKind> {
        let has_goal = |goals: &[&str]| arguments.iter().any(|argument| goals.contains(argument));
        match program {
            "javac" | "kotlinc" => Some(GateKind::Build),
            "ktlint" | "checkstyle" => Some(GateKind::Lint),
            "mvn" | "mvnw" if has_goal(&["checkstyle:check", "spotless:check", "pmd:check"]) => Some(GateKind::Lint),
            "mvn" | "mvnw" if has_goal(&["compile", "test-compile", "package", "install"]) => Some(GateKind::Build),
            _ => None,
        }
    }
}

pub(crate) struct Gradle;

impl Toolchain for Gradle {
    fn name(&self) -> &'static str {
        "gradle"
    }

    fn manifest_names(&self) -> &'static [&'static str] {
        &["settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"]
    }

    fn plan_package(&self, package: Package) -> Result<PackagePlan, ManifestError> {
        let program = if package.has_file("gradlew") { "./gradlew" } else { "gradle" };
        let gradle = format!("{program} --no-daemon --console=plain");
        let setup = format!(
            "(export GRADLE_USER_HOME=\"$GIT_AGENT_DOWNLOADS/gradle\"; {gradle} test --continue; {gradle} clean)"
        );
        // Gradle writes to its home even offline, so the gate uses a copy.
        let test_command = format!(
            "mkdir -p \"$XDG_CACHE_HOME\" && cp -Ru \"$GIT_AGENT_DOWNLOADS/gradle\" \"$XDG_CACHE_HOME\" && \
             GRADLE_USER_HOME=\"$XDG_CACHE_HOME/gradle\" {gradle} --offline test --continue"
        );
        let test = PlannedGate::new("test", GateKind::Test, test_command);
        Ok(PackagePlan { setup_commands: vec![setup], gates: vec![test] })
    }

    fn list_runners(&self) -> &'static [&'static dyn Runner] {
        &[&gradle_test::GradleTest]
    }

    fn classify_tool(&self, program: &str, arguments: &[&str]) -> Option<GateKind> {
        let has_task = |tasks: &[&str]| arguments.iter().any(|argument| tasks.contains(argument));
        match program {
            "gradle" | "gradlew" if has_task(&["spotlessCheck", "ktlintCheck", "detekt", "lint"]) => {
                Some(GateKind::Lint)
            }
            "gradle" | "gradlew" if has_task(&["assemble", "classes", "compileJava", "build"]) => Some(GateKind::Build),
            _ => None,
        }
    }
}
