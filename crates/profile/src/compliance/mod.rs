//! The manifest's `compliance`, under the keys of the runtimes or those of the specification.

mod rules;

use agent_core::settings::as_flag;
use agent_core::{ConfinedDirectory, Settings};
use serde_json::Value;

use crate::markdown::summarise;
use crate::warnings::Warnings;

/// Keys that are validated and shown to the model, but that no program can hold it to.
const DECLARED: [&str; 6] = [
    "supervision.escalation_triggers",
    "data_governance.pii_handling",
    "communications",
    "segregation_of_duties",
    "financial_governance",
    "review",
];

#[derive(Debug, Clone, Default)]
pub struct Compliance {
    pub oversight: Oversight,
    pub audit: bool,
    pub retention_days: Option<u32>,
    /// For the prompt.
    pub(crate) notice: String,
}

/// Which calls a person must approve, besides those of a tool with `requires_confirmation`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Oversight {
    #[default]
    None,
    /// Those of a tool that is `compliance_sensitive`.
    Conditional,
    /// Every call that may change something.
    Always,
}

impl Compliance {
    pub(crate) fn read(top: &mut Settings, agent: &ConfinedDirectory, warnings: &mut Warnings) -> Self {
        let section = warnings.or_default(top.section("compliance"));
        // Where the two dialects differ, or a value cannot be read, the stricter reading holds.
        let level = |key: &&str| {
            let value = section.peek(key)?;
            Some(match (as_flag(value), word(Some(value)).as_str()) {
                (Some(false), _) | (_, "none" | "never" | "advisory") => Oversight::None,
                (_, "conditional") => Oversight::Conditional,
                (Some(true), _) | (_, "always" | "required") => Oversight::Always,
                _ => {
                    warnings.add(section.wrong(key, "always, conditional, advisory or none; until then it is always"));
                    Oversight::Always
                }
            })
        };
        let is_plain = section.peek("supervision").is_some_and(|it| !it.is_object());
        let keys = ["human_in_the_loop", if is_plain { "supervision" } else { "supervision.human_in_the_loop" }];
        let oversight = keys.iter().filter_map(level).max();
        if let Ok(mut supervision) = section.clone().section("supervision") {
            supervision.skip("human_in_the_loop escalation_triggers designated_supervisor review_cadence override_capability kill_switch");
            warnings.unused(&supervision);
        }
        let logs =
            |key: &&str| section.peek(key).is_some_and(|it| as_flag(it.get("enabled").unwrap_or(it)) != Some(false));
        let key = section.which(&["recordkeeping.retention_days", "recordkeeping.retention_period"]);
        let retention = section
            .peek(key)
            .map(|value| days(value).ok_or_else(|| section.wrong(key, "a period such as 90d, 18m or 7y")));
        let mut compliance = Self {
            oversight: oversight.unwrap_or_default(),
            audit: ["recordkeeping.audit_logging", "audit_logging"].iter().any(logs),
            retention_days: warnings.or_default(retention.transpose()),
            notice: String::new(),
        };
        if !section.keys().is_empty() {
            warnings.0.extend(rules::check(&section, &compliance));
            compliance.notice = notice(&section, agent, warnings);
        }
        let declared: Vec<_> = DECLARED.into_iter().filter(|key| section.peek(key).is_some()).collect();
        if let Some(first) = declared.first() {
            let problem = format!("the model is told of these, but nothing enforces them: {}", declared.join(", "));
            warnings.add(section.fault(first, problem, "use hooks or `requires_confirmation` for what must hold"));
        }
        let mut rest = section;
        rest.skip(
            "risk_level risk_tier human_in_the_loop supervision frameworks regulatory_frameworks data_classification \
             data_governance recordkeeping audit_logging review model_risk communications vendor_management \
             segregation_of_duties financial_governance",
        );
        warnings.unused(&rest);
        compliance
    }
}

fn word(value: Option<&Value>) -> String {
    value.and_then(Value::as_str).unwrap_or_default().trim().to_ascii_lowercase()
}

/// Months and years count as their longest, so that nothing goes early.
fn days(value: &Value) -> Option<u32> {
    let text = value.as_u64().map_or_else(|| word(Some(value)), |days| days.to_string());
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let length = match unit.trim().trim_end_matches('s') {
        "" | "d" | "day" => 1,
        "m" | "month" => 31,
        "y" | "year" => 366,
        _ => return None,
    };
    number.parse::<u32>().ok().filter(|number| *number > 0)?.checked_mul(length)
}

fn notice(section: &Settings, agent: &ConfinedDirectory, warnings: &mut Warnings) -> String {
    let keys = ["risk_level", "risk_tier", "frameworks", "regulatory_frameworks", "data_classification"];
    let keys = keys.into_iter().chain(["data_governance.data_classification"]).chain(DECLARED);
    let mut lines: Vec<_> = keys.filter_map(|key| Some(format!("{key}: {}", section.peek(key)?))).collect();
    let folder = warnings.or_default(agent.inner("compliance"));
    for (file, lists, label) in [
        ("regulatory-map", ["frameworks", "mappings"], "Regulated"),
        ("validation-schedule", ["checks", "schedule"], "Validation"),
    ] {
        let names = [format!("{file}.yaml"), format!("{file}.yml")];
        let found = folder.as_ref().and_then(|it| warnings.or_default(it.settings(&[&names[0], &names[1]])));
        let items = found.map(|mut top| top.named_items(top.which(&lists), "name", "description")).unwrap_or_default();
        let describe = |item: &Settings| {
            let fields = ["name", "capability", "type", "frequency", "cadence"].map(|key| item.peek(key)?.as_str());
            fields.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        lines.extend(
            (!items.is_empty())
                .then(|| format!("{label}: {}", items.iter().map(describe).collect::<Vec<_>>().join(", "))),
        );
    }
    lines.iter().map(|line| format!("- {}\n", summarise(line))).collect()
}
