//! `package.json`.

use serde_json::{Map, Value};

use crate::ManifestError;
use crate::package::Package;

#[derive(Default)]
pub(super) struct Manifest(Map<String, Value>);

impl Manifest {
    /// Empty if the package has no `package.json`.
    pub fn read(package: Package) -> Result<Self, ManifestError> {
        let text = package.read_text("package.json")?;
        if text.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_str(&text).map(Self).map_err(|error| package.build_syntax_error("package.json", &error))
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    /// `None` also for an empty script.
    pub fn get_script(&self, name: &str) -> Option<&str> {
        let script = self.get("scripts")?.get(name)?.as_str()?.trim();
        if script.is_empty() { None } else { Some(script) }
    }

    /// The script `name` between its `pre` and `post` scripts. Empty if there is no script `name`.
    pub fn list_script_with_hooks(&self, name: &str) -> Vec<&str> {
        if self.get_script(name).is_none() {
            return Vec::new();
        }
        ["pre", "", "post"].iter().filter_map(|hook| self.get_script(&format!("{hook}{name}"))).collect()
    }

    pub fn depends_on(&self, name: &str) -> bool {
        ["devDependencies", "dependencies"].iter().any(|key| self.get(key).is_some_and(|list| list.get(name).is_some()))
    }
}

pub(crate) fn has_install_scripts(package: Package) -> bool {
    let manifest = Manifest::read(package).unwrap_or_default();
    ["preinstall", "install", "postinstall"].iter().any(|name| manifest.get_script(name).is_some())
}

/// The variables in which npm tells a script the name and version of its package.
pub(crate) fn list_script_variables(package: Package) -> Vec<(String, String)> {
    let manifest = Manifest::read(package).unwrap_or_default();
    let mut variables = Vec::new();
    for key in ["name", "version"] {
        if let Some(value) = manifest.get(key).and_then(Value::as_str) {
            variables.push((format!("npm_package_{key}"), value.replace('\0', "")));
        }
    }
    variables
}
