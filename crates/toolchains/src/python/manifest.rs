//! `pyproject.toml`. Keys are dotted paths such as `tool.ruff`.

use toml::{Table, Value};

use crate::ManifestError;
use crate::package::Package;

const MAX_INCLUDE_DEPTH: usize = 4;

pub(super) struct Manifest(Value);

impl Manifest {
    /// Empty if the package has no `pyproject.toml`.
    pub fn read(package: Package) -> Result<Self, ManifestError> {
        match package.read_text("pyproject.toml")?.parse::<Table>() {
            Ok(table) => Ok(Self(Value::Table(table))),
            Err(error) => Err(package.build_syntax_error("pyproject.toml", &error)),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        key.split('.').try_fold(&self.0, |value, name| value.get(name))
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn list_strings(&self, key: &str) -> Vec<String> {
        self.get_array(key).iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    /// The requirements of a dependency group and of the groups that it includes.
    pub fn list_group_requirements(&self, group: &str) -> Vec<String> {
        let mut requirements = Vec::new();
        self.collect_group(group, 0, &mut requirements);
        requirements
    }

    fn collect_group(&self, group: &str, depth: usize, requirements: &mut Vec<String>) {
        for item in self.get_array(&format!("dependency-groups.{group}")) {
            if let Some(requirement) = item.as_str() {
                requirements.push(requirement.to_owned());
            } else if let Some(included) = item.get("include-group").and_then(Value::as_str)
                && depth < MAX_INCLUDE_DEPTH
            {
                self.collect_group(included, depth + 1, requirements);
            }
        }
    }

    /// Only the names, since pip cannot read Poetry's version ranges.
    pub fn list_poetry_dependencies(&self, key: &str) -> Vec<String> {
        let Some(table) = self.get(key).and_then(Value::as_table) else { return Vec::new() };
        table.keys().filter(|name| *name != "python").cloned().collect()
    }

    fn get_array(&self, key: &str) -> &[Value] {
        self.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
