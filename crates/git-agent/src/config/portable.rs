//! The settings that hold on other machines too.

use std::path::Path;

use serde_json::{Map, Value};

use super::{Config, Layers};

/// None of these is a secret.
const PLAIN: &str = "llm_temperature llm_max_tokens budget_usd budget_tokens models agents base_branch fleet_org forge \
                     forge_url lease max_attempts max_rounds land_rule accept_proposals issue_label issue_mention \
                     task_budget_usd task_budget_tokens work_hours max_parallel_agents evidence review review_model";
/// These may name a folder.
const PLACES: &str = "vessel_repo state_remote bottles_repo boards repos";

impl Config {
    /// With what was left out, since it is on this machine.
    pub fn portable(&self) -> (Map<String, Value>, Vec<String>) {
        let mut layers = Layers { env: &self.env, file: self.written.clone() };
        let (mut values, mut local) = (Map::new(), Vec::new());
        for key in PLAIN.split_whitespace().chain(PLACES.split_whitespace()) {
            let from_file = layers.file.take(key);
            let variable = layers.variable(key).filter(|_| !["models", "agents"].contains(&key));
            let Some(value) = variable.map(|(_, text)| text.as_str().into()).or(from_file) else { continue };
            let is_folder = |place: &str| Path::new(place).is_absolute() || Path::new(place).join(".git").exists();
            let places = || value.as_array().into_iter().flatten().chain([&value]).filter_map(Value::as_str);
            let is_local = match key {
                "agents" => self.fleet.roles.iter().any(|role| role.dir.is_some()),
                _ => PLACES.contains(key) && places().any(is_folder),
            };
            if is_local {
                local.push(key.to_owned());
            } else {
                values.insert(key.into(), if key == "agents" { value } else { without_logins(value) });
            }
        }
        (values, local)
    }
}

pub fn without_login(address: &str) -> String {
    if address.starts_with("http") { agent_git::Remote::new(address).url().into() } else { address.into() }
}

fn without_logins(value: Value) -> Value {
    match value {
        Value::String(text) => Vec::from_iter(text.split(',').map(without_login)).join(",").into(),
        Value::Array(items) => items.into_iter().map(without_logins).collect(),
        other => other,
    }
}
