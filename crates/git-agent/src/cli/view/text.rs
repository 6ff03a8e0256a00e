//! Small pieces of text for people.

use std::time::Duration;

use agent_core::Usage;

/// Models and commands must not be able to steer the terminal.
pub fn harmless(text: &str) -> String {
    console::strip_ansi_codes(text).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

pub fn one_line(text: &str, width: usize) -> String {
    let start = &text[..text.floor_char_boundary(width * 8)].replace("\nhint: ", "; ");
    console::truncate_str(&harmless(start).split_whitespace().collect::<Vec<_>>().join(" "), width, "…").into_owned()
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn age(time: Duration) -> String {
    match time.as_secs() / 60 {
        minutes @ 0..120 => format!("{minutes}m ago"),
        minutes @ 120..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

pub fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub fn spending(usage: Usage) -> String {
    let cached = usage.cache_read_tokens as f64 * 100.0 / usage.input_tokens.max(1) as f64;
    let cost = match usage.cost_usd.or((usage.requests == 0).then_some(0.0)) {
        Some(usd) if usd > 0.0 && usd < 0.1 => format!("${usd:.4}"),
        Some(usd) => format!("${usd:.2}"),
        None => "price unknown".into(),
    };
    let qualifier = if usage.cost_is_estimate && usage.cost_usd.is_some() { " (estimated)" } else { "" };
    let (input, output, requests) =
        (tokens(usage.input_tokens), tokens(usage.output_tokens), plural(usage.requests as usize, "request"));
    format!("{input} tokens in ({cached:.0}% cached), {output} out · {cost}{qualifier} · {requests}")
}

/// What a call is about.
pub fn subject(args: &serde_json::Value) -> String {
    let parts = ["command", "pattern", "glob", "path", "reason", "action", "server", "agent", "task"]
        .iter()
        .filter_map(|key| args[key].as_str());
    parts.collect::<Vec<_>>().join(" ")
}
