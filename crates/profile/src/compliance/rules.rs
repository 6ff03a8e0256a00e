//! What the two rule sets demand of a `compliance` section. A breach is reported, and never stops a run.

use agent_core::settings::{as_flag, is_empty};
use agent_core::{FileError as Error, Settings};
use serde_json::Value;

use super::{Compliance, Oversight, word};

pub(super) fn check(section: &Settings, compliance: &Compliance) -> Vec<Error> {
    let mut breaches = Vec::new();
    let mut demand = |holds: bool, rule: &str, at: &str, problem: &str, hint: &str| {
        breaches.extend((!holds).then(|| section.fault(at, format!("{rule}: {problem}"), hint)));
    };
    let has = |key: &str| section.peek(key).is_some_and(|value| !is_empty(value));
    let is_on = |key: &str| section.peek(key).and_then(as_flag) == Some(true);
    let (risk_key, listed) =
        (section.which(&["risk_tier", "risk_level"]), section.which(&["frameworks", "regulatory_frameworks"]));
    let (risk, frameworks) = (word(section.peek(risk_key)), names(section.peek(listed)));
    let (high, under) = (["high", "critical"].contains(&risk.as_str()), |name| frameworks.iter().any(|it| it == name));
    let is_specification = risk_key == "risk_tier";

    let levels = ["low", if is_specification { "standard" } else { "medium" }, "high", "critical"];
    demand(
        levels.contains(&risk.as_str()) || risk.is_empty() && frameworks.is_empty(),
        risk_key,
        risk_key,
        "it is missing or unknown",
        &format!("use {}", levels.join(", ")),
    );
    let overseen = compliance.oversight != Oversight::None;
    demand(!high || overseen, "high_risk_hitl", risk_key, "high risk needs a person", "set `human_in_the_loop`");
    let reviewed = has("review") || has("supervision");
    demand(!high || reviewed, "high_risk_review", risk_key, "high risk needs review", "add `review` or `supervision`");
    let must_log = risk == "critical" || high && is_specification;
    let turn_on = "set `recordkeeping.audit_logging: true`";
    demand(!must_log || compliance.audit, "critical_audit", risk_key, "this risk needs an audit log", turn_on);
    let (regulated, recorded) = (!frameworks.is_empty(), has("recordkeeping"));
    demand(
        !regulated || recorded,
        "regulatory_recordkeeping",
        listed,
        "frameworks need records",
        "add `recordkeeping`",
    );
    let class = word(section.peek(section.which(&["data_classification", "data_governance.data_classification"])));
    demand(
        !regulated || !class.is_empty(),
        "data_classification",
        listed,
        "frameworks need one",
        "add `data_classification`",
    );
    let retained = !compliance.audit || compliance.retention_days.is_some();
    demand(retained, "audit_retention", "recordkeeping", "the audit log is kept for ever", "set `retention_period`");

    let cadence = word(section.peek("model_risk.validation_cadence"));
    let often = ["continuous", "daily", "weekly", "monthly", "quarterly"].contains(&cadence.as_str());
    let hint = "set `model_risk.validation_cadence` to quarterly or more often";
    demand(!high || !is_specification || often, "validation_cadence", risk_key, "high risk needs validation", hint);
    let fair = is_on("communications.fair_balanced") && is_on("communications.no_misleading");
    let hint = "set `communications.fair_balanced` and `no_misleading`";
    demand(!under("finra") || fair, "finra", listed, "communications must be fair", hint);
    let (monitored, hint) = (is_on("model_risk.ongoing_monitoring"), "set `model_risk.ongoing_monitoring`");
    demand(!under("federal_reserve") || monitored, "federal_reserve", listed, "models must be monitored", hint);
    let key = "financial_governance";
    demand(!has(key) || has("financial_governance.enabled"), key, key, "`enabled` is missing", "add it");

    let key = "segregation_of_duties";
    for problem in section.peek(key).map(duties).unwrap_or_default() {
        demand(false, key, key, &problem, "correct the roles");
    }
    breaches
}

fn duties(duties: &Value) -> Vec<String> {
    let (roles, mut problems) = (names(duties.get("roles")), Vec::new());
    let unique: std::collections::HashSet<_> = roles.iter().collect();
    if unique.len() < 2 || unique.len() < roles.len() {
        problems.push("it needs two or more roles, each named once".to_owned());
    }
    let each = |key: &str| match &duties[key] {
        Value::Array(items) => items.iter().map(|item| (word(item.get("agent")), item)).collect(),
        Value::Object(items) => items.iter().map(|(name, item)| (name.clone(), item)).collect(),
        _ => Vec::new(),
    };
    let roles_in = |(name, item): (String, &Value)| {
        (name, names(["required_roles", "roles", "role"].iter().find_map(|key| item.get(key)).or(Some(item))))
    };
    let [conflicts, assignments, handoffs] =
        ["conflicts", "assignments", "handoffs"].map(|key| each(key).into_iter().map(roles_in).collect::<Vec<_>>());
    let used = [&conflicts, &assignments, &handoffs].into_iter().flatten().flat_map(|(_, roles)| roles);
    let unknown: std::collections::BTreeSet<_> = used.filter(|role| !unique.contains(role)).collect();
    problems.extend(unknown.into_iter().map(|role| format!("`{role}` is not among the roles")));
    if handoffs.iter().any(|(_, roles)| roles.len() < 2) {
        problems.push("a handoff needs two or more roles".into());
    }
    for (agent, held) in &assignments {
        let clash = conflicts.iter().find(|(_, pair)| pair.iter().filter(|role| held.contains(role)).count() > 1);
        problems.extend(clash.map(|(_, pair)| format!("`{agent}` holds the conflicting roles {}", pair.join(" and "))));
    }
    problems
}

/// From a word, a list of words or of mappings with an `id` or a `name`, or a mapping by name.
fn names(value: Option<&Value>) -> Vec<String> {
    let name = |item: &Value| word(item.get("id").or(item.get("name")).or(Some(item)));
    let found = match value {
        Some(Value::Array(items)) => items.iter().map(name).collect(),
        Some(Value::Object(items)) => items.keys().map(|key| key.to_ascii_lowercase()).collect(),
        other => vec![word(other)],
    };
    found.into_iter().filter(|name| !name.is_empty()).collect()
}
