//! What a pull request says: what was asked, what was done, the proof and the cost; and then the replies.

use agent_delivery::markdown::{render_evidence, render_verdict};
use agent_delivery::{Delivery, Task};

use crate::{Item, Spend};
use agent_core::Usage;
use agent_core::markup::{code, quote};

pub(super) fn of(agent: &str, item: &Item, task: &Task, delivery: &Delivery, attempt: u32, spent: Spend) -> String {
    let Delivery { evidence, usage, .. } = delivery;
    let commit = delivery.commit.as_ref().map(ToString::to_string).unwrap_or_default();
    let origin = match item.issue {
        Some(number) => format!("Closes #{number}.\n\n"),
        None if item.board.is_empty() => String::new(),
        None => format!("From {}.\n\n", code(&item.place())),
    };
    let proof = render_evidence(evidence);
    let again = if evidence.gates.is_empty() {
        String::new()
    } else {
        format!("\n`git agent verify {commit:.12}` runs the proof again anywhere.\n")
    };
    let qualifier = if usage.cost_is_estimate { " (estimated)" } else { "" };
    let cost = usage.cost_usd.map_or("price unknown".into(), |usd| format!("${usd:.4}{qualifier}"));
    let review_share = match delivery.review_usage {
        Usage { requests: 0, .. } => String::new(),
        review => format!(
            " The plan and the review took {} of those requests and {} tokens.",
            review.requests,
            review.total_tokens()
        ),
    };
    let in_all = if attempt > 1 {
        format!(" This was attempt {attempt}; all of them came to {} tokens and ${:.4}.", spent.tokens, spent.usd)
    } else {
        String::new()
    };
    format!(
        "{}\n\n## Task\n\n{origin}{}\n## The model's account\n\n{}\n## Proof\n\n{proof}{again}\n## Cost\n\n\
         {cost}, {} tokens in and {} out, in {} requests to {}.{review_share}{in_all}\n\n<sub>Task {}, agent {}, session {}</sub>\n",
        verdict(delivery),
        quote(task.text()),
        quote(&delivery.summary),
        usage.input_tokens,
        usage.output_tokens,
        usage.requests,
        code(&delivery.model),
        code(task.id()),
        code(agent),
        code(delivery.session.as_deref().unwrap_or_default()),
    )
}

/// The comment that ends a further round. `subject` says what it was for.
pub(super) fn reply(subject: &str, delivery: &Delivery, held_back: Option<&str>) -> String {
    let purpose = format!("To {}{}", subject[..1].to_lowercase(), &subject[1..]);
    let result = match (&delivery.commit, held_back) {
        (Some(commit), Some(why)) => format!("{purpose}, {commit:.12} is ready, but {}.", code(why)),
        (Some(commit), None) => {
            format!(
                "{purpose}, {commit} was pushed.\n\n{} `git agent verify {commit:.12}` runs the proof again.",
                verdict(delivery)
            )
        }
        (None, _) => format!("{purpose}, nothing was changed."),
    };
    format!("{result}\n\n{}", quote(&delivery.summary))
}

fn verdict(delivery: &Delivery) -> String {
    render_verdict(delivery.outcome, delivery.reason.as_deref(), &delivery.evidence)
}
