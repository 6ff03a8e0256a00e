//! Calls of package scripts: `npm test`, `yarn lint`.

use std::path::Path;

use super::is_package_manager;
use super::manifest::Manifest;
use crate::package::Package;
use crate::{ProjectFiles, quote_shell_word};

pub(crate) struct ScriptCall<'a> {
    pub name: &'a str,
    pub name_index: usize,
    /// The index of the first argument that is passed on to the script.
    pub arguments_index: usize,
}

pub(crate) struct ScriptPart {
    pub text: String,
    /// Whether it is the `pre` or `post` script.
    pub is_hook: bool,
}

/// `None` also if the package manager has options, such as `--workspaces`, that change what runs.
pub(crate) fn parse_script_call<'a>(program: &str, arguments: &[&'a str]) -> Option<ScriptCall<'a>> {
    if !is_package_manager(program) {
        return None;
    }
    let is_neutral_flag = |argument: &str| ["-s", "--silent", "-q", "--quiet", "--if-present"].contains(&argument);
    let skip_flags = |start: usize| start + arguments[start..].iter().take_while(|flag| is_neutral_flag(flag)).count();

    let mut name_index = skip_flags(0);
    let mut name = *arguments.get(name_index)?;
    if ["run", "run-script"].contains(&name) {
        name_index = skip_flags(name_index + 1);
        name = arguments.get(name_index)?;
    } else if program == "npm" {
        if !["test", "t"].contains(&name) {
            return None;
        }
        name = "test";
    }
    if name.starts_with('-') {
        return None;
    }

    let mut arguments_index = if program == "npm" { skip_flags(name_index + 1) } else { name_index + 1 };
    match arguments.get(arguments_index) {
        Some(&"--") => arguments_index += 1,
        Some(_) if program == "npm" && arguments[arguments_index..].iter().any(|word| word.starts_with('-')) => {
            return None;
        }
        _ => {}
    }
    Some(ScriptCall { name, name_index, arguments_index })
}

/// What `npm run name` runs in `directory`, in order. Empty if there is no script `name`.
pub(crate) fn read_script_with_hooks(files: &dyn ProjectFiles, directory: &str, name: &str) -> Vec<ScriptPart> {
    let manifest = Manifest::read(Package { files, directory: Path::new(directory) }).unwrap_or_default();
    let main_script = manifest.get_script(name);
    let scripts = manifest.list_script_with_hooks(name).into_iter();
    scripts.map(|text| ScriptPart { text: text.to_owned(), is_hook: Some(text) != main_script }).collect()
}

/// The words that run a quoted script in the environment that `manager run name` would give it.
pub(crate) fn build_script_shell(files: &dyn ProjectFiles, directory: &str, manager: &str, name: &str) -> String {
    let has_yarn_config = |directory| Package { files, directory }.has_file(".yarnrc.yml");
    if manager == "yarn" && Path::new(directory).ancestors().any(has_yarn_config) {
        return "yarn exec sh -c".to_owned();
    }
    format!("env PATH=\"$PWD/node_modules/.bin:$PATH\" npm_lifecycle_event={} sh -c", quote_shell_word(name))
}
