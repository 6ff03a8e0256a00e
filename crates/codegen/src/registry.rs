//! Free Agent's spec registry.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use agent_core::{FileError as Error, FileResult as Result, Settings};
use agent_http::{client, innermost};
use serde_json::{Value, json};

const LARGEST: usize = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

/// HTTP endpoints, from which handlers and tools are generated.
#[derive(Debug, Clone)]
pub struct Registry {
    pub(crate) endpoints: Vec<Endpoint>,
}

#[derive(Debug, Clone)]
pub(crate) struct Endpoint {
    /// An identifier, unique in the registry.
    pub name: String,
    pub description: String,
    pub base: String,
    pub base_variable: Option<String>,
    pub path: String,
    pub parameters: Vec<String>,
    pub method: String,
    pub has_query: bool,
    /// A JSON Schema.
    pub body: Option<Value>,
}

impl Registry {
    /// `origin` is what messages call it.
    pub fn parse(origin: &str, text: &str) -> Result<Self> {
        let mut top = Settings::parse(origin.into(), text.trim_start_matches('\u{feff}'))?;
        let (mut services, mut found) = (top.section("services")?, Vec::new());
        for (service_name, service) in services.entries() {
            let mut service = services.as_section(&service_name, Some(service))?;
            let (base, variable) = (service.text("defaultBase")?.unwrap_or_default(), service.text("baseEnv")?);
            if url::Url::parse(&base).is_err() && (variable.is_none() || !base.is_empty()) {
                return Err(service.wrong("defaultBase", "a URL such as https://example.com"));
            }
            let mut endpoints = service.section("endpoints")?;
            for (name, endpoint) in endpoints.entries() {
                let endpoint =
                    Endpoint::read(&name, endpoints.as_section(&name, Some(endpoint))?, &base, variable.clone())?;
                found.push((identifier(&service_name), endpoint));
            }
        }
        if found.is_empty() {
            return Err(top.fault("services", "it has no endpoints", "list them under services.NAME.endpoints"));
        }
        let (mut uses, mut taken) =
            (HashMap::<_, usize>::new(), HashSet::from(["HttpError", "Handler", "Query"].map(String::from)));
        found.iter().for_each(|(_, endpoint)| *uses.entry(endpoint.name.clone()).or_default() += 1);
        for (service, endpoint) in &mut found {
            if uses[&endpoint.name] > 1 {
                endpoint.name = format!("{service}_{}", endpoint.name);
            }
            if !taken.insert(endpoint.name.clone()) {
                return Err(top.fault(
                    "services",
                    format!("the name `{}` is taken", endpoint.name),
                    "rename that endpoint",
                ));
            }
        }
        Ok(Self { endpoints: found.into_iter().map(|(_, endpoint)| endpoint).collect() })
    }

    pub fn is_url(source: &str) -> bool {
        source.starts_with("http://") || source.starts_with("https://")
    }

    /// From a URL, or from a path that the user named.
    pub async fn load(source: &str) -> Result<Self> {
        let read = async {
            if !Self::is_url(source) {
                return Ok(std::fs::read_to_string(source)?);
            }
            let url: url::Url = source.parse()?;
            let response = client(&url)?.get(url).timeout(PATIENCE).send().await?;
            if !response.status().is_success() {
                return Err(format!("HTTP {}", response.status()).into());
            }
            Ok(String::from_utf8(agent_http::body(response, LARGEST >> 20).await?)?)
        };
        let fault = |why: Box<dyn std::error::Error + Send + Sync>| {
            Error::new(source, innermost(&*why), "name a registry that can be read")
        };
        Self::parse(source, &read.await.map_err(fault)?)
    }

    pub fn names(&self) -> Vec<&str> {
        self.endpoints.iter().map(|endpoint| endpoint.name.as_str()).collect()
    }
}

impl Endpoint {
    fn read(name: &str, mut entry: Settings, base: &str, base_variable: Option<String>) -> Result<Self> {
        let path =
            entry.text("path")?.ok_or_else(|| entry.fault("path", format!("`{name}` has no `path`"), "add one"))?;
        let method = entry.text("method")?.map_or("GET".into(), |method| method.to_ascii_uppercase());
        if !["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"].contains(&method.as_str()) {
            return Err(entry.wrong("method", "GET, POST, PUT, PATCH, DELETE or HEAD"));
        }
        let mut parameters: Vec<_> =
            path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect();
        parameters.sort();
        parameters.dedup();
        let is_on = |value: &Value| ![json!(false), json!(0), json!("")].contains(value);
        let (has_query, input) = (entry.take("query").is_some_and(|it| is_on(&it)), entry.take("input").filter(is_on));
        let has_body = !["GET", "HEAD"].contains(&method.as_str());
        Ok(Self {
            name: identifier(name),
            description: entry.text("description")?.unwrap_or_else(|| format!("{method} {path}")),
            base: base.to_owned(),
            // Such a request has no body, so its input can only go into the query.
            has_query: has_query || input.is_some() && !has_body,
            body: input.filter(|_| has_body).map(|input| body_schema(&input)),
            base_variable,
            path,
            parameters,
            method,
        })
    }
}

fn identifier(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if plain.starts_with(|c: char| !c.is_ascii_digit()) { plain } else { format!("_{plain}") }
}

fn body_schema(input: &Value) -> Value {
    let Some(props) = input["props"].as_object() else { return json!({}) };
    let is_optional = |spec: &Value| spec.as_str().is_none_or(|spec| spec.split(':').any(|word| word == "opt"));
    let required: Vec<_> = props.iter().filter(|(_, spec)| !is_optional(spec)).map(|(name, _)| name).collect();
    let properties: serde_json::Map<_, _> =
        props.iter().map(|(name, spec)| (name.clone(), schema(spec.as_str().unwrap_or_default(), 4))).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// From such as `number:int:1-20:opt`.
fn schema(spec: &str, depth: u8) -> Value {
    let (kind, rest) = spec.split_once(':').unwrap_or((spec, ""));
    let words = || rest.split(':');
    let mut found = match kind {
        "string" | "boolean" => json!({"type": kind}),
        "number" => json!({"type": if words().any(|word| word == "int") { "integer" } else { "number" }}),
        "enum" => json!({"type": "string", "enum": rest.trim_end_matches(":opt").split(',').collect::<Vec<_>>()}),
        "array" if depth > 0 => return json!({"type": "array", "items": schema(rest, depth - 1)}),
        "record" if depth > 0 => return json!({"type": "object", "additionalProperties": schema(rest, depth - 1)}),
        _ => json!({}),
    };
    let range = words().find_map(|word| {
        word.split_once('-').and_then(|(low, high)| low.parse::<i64>().ok().zip(high.parse::<i64>().ok()))
    });
    if let Some((low, high)) = range.filter(|_| kind == "number") {
        (found["minimum"], found["maximum"]) = (low.into(), high.into());
    }
    if let Some(least) =
        words().find_map(|word| word.strip_prefix("min")?.parse::<u32>().ok()).filter(|_| kind == "string")
    {
        found["minLength"] = least.into();
    }
    found
}
