//! Writes the user's settings, which hold secrets, so that nobody else can read them.

use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use agent_core::{Environment, FileError as Error, FileResult as Result, Settings};
use serde_json::{Map, Value};

use super::{Config, INLINE, named_file, usual_file};

/// Those that `init` sets, which the file may spell in other ways.
const ANSWERS: [&str; 6] =
    ["llm_model", "forge_url", "max_parallel_agents", "fleet_org", "vessel_repo", "forge_tokens"];

impl Config {
    /// The file's values, with each key and address filed under its provider, so that another can be chosen.
    pub fn draft(&self) -> Result<Map<String, Value>> {
        let (mut file, mut providers) = (self.written.clone(), Map::new());
        for (name, entry) in file.section("llm_providers")?.entries() {
            let mut entry = file.as_section(&name, Some(entry))?;
            let usual = ["api_key", "api_base"].map(|key| Some((key.to_owned(), entry.take(key)?)));
            providers.insert(name.to_lowercase(), Value::from_iter(usual.into_iter().flatten().chain(entry.entries())));
        }
        let (provider, proxy) = (file.text("llm_provider")?.map(|it| it.to_lowercase()), file.take("llm_proxy_url"));
        let provider = provider.or(proxy.as_ref().map(|_| "proxy".into()));
        for (key, value) in [("api_key", file.take("llm_api_key")), ("api_base", file.take("llm_api_base").or(proxy))] {
            let Some(value) = value else { continue };
            providers.entry(provider.as_deref().unwrap_or("proxy")).or_insert(Value::Null)[key] = value;
        }
        let mut draft = Map::from_iter(ANSWERS.iter().filter_map(|key| Some(((*key).to_owned(), file.take(key)?))));
        draft.extend(
            Self::of(&Environment::new(), self.written.clone())?.model.map(|it| ("llm_model".into(), it.into())),
        );
        draft.extend((!providers.is_empty()).then(|| ("llm_providers".into(), providers.into())));
        draft.extend(file.entries());
        Ok(draft)
    }

    /// Where [`Config::save`] would write.
    pub fn place(env: &Environment, home: &Path) -> Result<PathBuf> {
        let is_yaml = |path: &PathBuf| path.extension().is_some_and(|it| it == "yaml" || it == "yml");
        match named_file(env) {
            _ if env.get(INLINE).is_some_and(|text| !text.trim().is_empty()) => {
                Err(Error::new(INLINE, "it takes the place of the settings file", "unset it"))
            }
            Some(named) if !is_yaml(&named) => Err(Error::new(named, "only YAML is written", "unset GIT_AGENT_CONFIG")),
            named => Ok(named.unwrap_or_else(|| home.join(".git-agent/config.yaml"))),
        }
    }

    /// Returns where the earlier file is now, if it had more than its values: comments, say. A link is set aside too,
    /// since it may lead into a repository.
    pub fn save(&self, values: &Map<String, Value>, env: &Environment, home: &Path) -> Result<Option<PathBuf>> {
        let (path, earlier) = (Self::place(env, home)?, named_file(env).or_else(|| usual_file(home)));
        let is_ours = |earlier: &PathBuf| {
            let as_written = Settings::yaml(&self.written.clone().entries());
            *earlier == path && !path.is_symlink() && fs::read_to_string(&path).is_ok_and(|text| text == as_written)
        };
        let write = || {
            let folder = path.parent().unwrap_or(Path::new("."));
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(Settings::yaml(values).as_bytes())?;
            let kept = earlier.filter(|it| !is_ours(it)).map(|it| set_aside(&it)).transpose()?;
            draft.persist(&path)?;
            Ok(kept)
        };
        write().map_err(|why: std::io::Error| Error::new(&path, why, "make its folder writable"))
    }
}

fn set_aside(file: &Path) -> std::io::Result<PathBuf> {
    let mut names = (1..).map(|number| file.with_added_extension(format!("old{number}")));
    let free = names.find(|name| name.symlink_metadata().is_err()).expect("the numbers do not end");
    if !file.is_symlink() {
        fs::set_permissions(file, Permissions::from_mode(0o600))?;
    }
    fs::rename(file, &free).map(|()| free)
}
