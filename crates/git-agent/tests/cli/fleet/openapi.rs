//! Holds requests against GitHub's own description of its API.

use agent_testkit::{Received, installed};
use serde_json::{Value, json};

pub struct Description(Value);

impl Description {
    pub fn read(name: &str) -> Self {
        Self(serde_json::from_slice(&std::fs::read(installed(&format!("github/{name}.json"))).unwrap()).unwrap())
    }

    pub fn example(&self, name: &str) -> Value {
        self.0["components"]["examples"][name]["value"].clone()
    }

    fn resolved(&self, value: &Value) -> Value {
        match value {
            Value::Object(fields) => match value["$ref"].as_str() {
                Some(pointer) => self.resolved(self.0.pointer(&pointer[1..]).unwrap()),
                None => fields.iter().map(|(key, value)| (key.clone(), self.resolved(value))).collect(),
            },
            Value::Array(items) => items.iter().map(|item| self.resolved(item)).collect(),
            other => other.clone(),
        }
    }

    /// Stricter than the description, since a parameter or a field that it does not name is refused too.
    pub fn check(&self, request: &Received) -> Result<(), String> {
        let (method, target) = request.target().split_once(' ').unwrap();
        let url = url::Url::parse(&format!("http://api{}", target.trim_start_matches("/api/v3"))).unwrap();
        let fits = |template: &str| {
            let (wanted, given) = (template.split('/'), url.path().split('/'));
            wanted.clone().count() == given.clone().count()
                && wanted.zip(given).all(|(a, b)| a == b || a.starts_with('{'))
        };
        let paths = self.0["paths"].as_object().unwrap().iter().filter(|(template, _)| fits(template));
        let path = paths.min_by_key(|(template, _)| template.matches('{').count());
        let operation = path.and_then(|(_, it)| it.get(method.to_lowercase())).ok_or("no such operation")?;
        let parameters = self.resolved(&operation["parameters"]);
        for (name, value) in url.query_pairs() {
            let is_it = |it: &&Value| it["name"] == *name && it["in"] == "query";
            let parameter =
                parameters.as_array().into_iter().flatten().find(is_it).ok_or(format!("no parameter {name}"))?;
            validate(&parameter["schema"], &value.parse::<u64>().map_or(json!(value), Value::from))?;
        }
        let mut schema = self.resolved(&operation["requestBody"]["content"]["application/json"]["schema"]);
        if schema.is_null() {
            return request.body.is_null().then_some(()).ok_or("it takes no body".into());
        }
        schema["additionalProperties"] = false.into();
        validate(&schema, &request.body)
    }
}

fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:schema", schema.clone()).unwrap();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    schemas.validate(value, index).map_err(|why| why.to_string())
}
