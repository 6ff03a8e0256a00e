//! Changes to a Markdown board. Each leaves every byte that it need not change.

use std::collections::{HashMap, HashSet};

use super::markdown::{Parsed, parse};
use super::table::Table;
use super::{Item, Priority};
use crate::fields::one_line;
use crate::files::newline;
use crate::{Error, Result};

const LONGEST_TITLE: usize = 1_000;

/// The board with `item` after its last open task, in the form that it uses; and the item as it is then read.
pub(super) fn add(path: &str, text: &str, mut item: Item) -> Result<(String, Item)> {
    let Parsed { listing, last_open, tables, last_priority, .. } = parse(path, text);
    let table = tables.last().filter(|table| last_open.is_none() && !table.rows.is_empty());
    let (at, addition) = match (table, last_open) {
        (Some(_), _) => {
            let (table, last) = best_table(&tables, item.priority.unwrap_or_default());
            (end_of(text, last), format!("\n{}", row(table, &mut item)?))
        }
        (_, Some((range, inherited))) => {
            let start =
                text[..range.start + 1].rfind(['\r', '\n', '\u{feff}']).map_or(0, |at| text.ceil_char_boundary(at + 1));
            let bullet = text[start..].split('[').next().unwrap_or("- ").trim_start_matches(['\r', '\n']);
            (end_of(text, range.end), format!("\n{}", checkbox(bullet, inherited, &item)))
        }
        _ => {
            let is_in_list =
                listing.items.last().is_some_and(|last| last.line == crate::files::lines(text.trim_end()).count());
            let gap = match text.trim_start_matches('\u{feff}') {
                "" => "# Tasks\n\n",
                text => &"\n\n"[usize::from(text.ends_with(['\r', '\n'])) + usize::from(is_in_list)..],
            };
            (text.len(), format!("{gap}{}\n", checkbox("- ", last_priority, &item)))
        }
    };
    let edited = [&text[..at], &addition.replace('\n', newline(text)), &text[at..]].concat();

    let after = parse(path, &edited).listing;
    let line = crate::files::lines(&edited[..at + usize::from(at < edited.len())]).count();
    let added = after.items.iter().find(|it| it.line >= line && it.title == item.title && !it.is_done());
    let refuse = |problem: &str, hint: &str| Error::Usage(format!("{path}: {problem}\nhint: {hint}"));
    let Some(added) = added.filter(|_| after.items.len() == listing.items.len() + 1) else {
        return Err(refuse(
            "the task would not be read back as it was given",
            "leave tags out of the title, and close any code fence or comment that the board leaves open",
        ));
    };
    // A task without an id gets another when a namesake appears.
    let ids: HashSet<_> = after.items.iter().map(|it| &it.id).collect();
    let is_twin = |it: &&Item| it.id.eq_ignore_ascii_case(&added.id) || !ids.contains(&it.id);
    match listing.items.iter().filter(|it| !(it.is_done() && it.is_unnamed)).find(is_twin) {
        Some(twin) => Err(refuse(
            &format!("line {} has this task already, as {}", twin.line, twin.id),
            "give it another title or id",
        )),
        None => Ok((edited, added.clone())),
    }
}

/// The end of the last line with text before `offset`.
fn end_of(text: &str, offset: usize) -> usize {
    let last = text[..offset].trim_end().len();
    last + text[last..].find(['\r', '\n']).unwrap_or(0)
}

/// Where the open checkboxes of `items` and of their subtasks start, in order. Rows of a table have none.
fn boxes(text: &str, parsed: &Parsed, items: &[&Item]) -> Vec<usize> {
    let with_box = items.iter().filter(|item| parsed.ends.binary_search_by_key(&item.line, |(line, _)| *line).is_ok());
    let lines: HashSet<_> = with_box
        .flat_map(|item| item.subtasks.iter().filter(|it| !it.done).map(|it| it.line).chain([item.line]))
        .collect();
    let own = (1..).zip(crate::files::lines(text)).filter(|(number, _)| lines.contains(number));
    own.filter_map(|(_, (start, line))| Some(start + line.find('[')?)).collect()
}

/// The board with the open tasks that have these ids ticked, and their subtasks too; and the ids that were.
pub(super) fn tick(path: &str, text: &str, ids: &HashSet<&str>) -> (String, Vec<String>) {
    let (parsed, mut titles) = (parse(path, text), HashMap::new());
    let open = parsed.listing.items.iter().filter(|item| !item.is_done() && ids.contains(item.id.as_str()));
    // Twins were done once. Another task with the same id was not.
    let open: Vec<_> = open.filter(|item| *titles.entry(&item.id).or_insert(&item.title) == &item.title).collect();
    let mut edited = text.to_owned();
    boxes(text, &parsed, &open).into_iter().for_each(|at| edited.replace_range(at + 1..at + 2, "x"));
    let lines: HashSet<_> = parsed.ends.iter().map(|(line, _)| *line).collect();
    (edited, open.iter().filter(|item| lines.contains(&item.line)).map(|item| item.id.clone()).collect())
}

/// The board in which the task `id` is a plain list item with `parts` beneath it. `None` if it is no open checkbox.
pub(super) fn split(path: &str, text: &str, id: &str, parts: &[Item]) -> Option<String> {
    let parsed = parse(path, text);
    let item = parsed.listing.items.iter().find(|item| item.id == id && !item.is_done())?;
    let (boxes, (_, end)) = (boxes(text, &parsed, &[item]), parsed.ends.iter().find(|(line, _)| *line == item.line)?);
    let (start, _) = crate::files::lines(text).nth(item.line - 1)?;
    let bullet = text[start..*boxes.first()?].replace(|c: char| !c.is_whitespace() && c != '>', " ") + "- ";
    let added: String = parts.iter().map(|part| format!("\n{}", checkbox(&bullet, None, part))).collect();
    let mut edited = text.to_owned();
    edited.insert_str(end_of(text, *end), &added.replace('\n', newline(text)));
    for at in boxes.into_iter().rev() {
        edited.replace_range(at..at + 3 + usize::from(text[at + 3..].starts_with(' ')), "");
    }
    let after = parse(path, &edited).listing.items;
    parts.iter().all(|part| after.iter().any(|it| it.id == part.id && it.after == part.after)).then_some(edited)
}

/// Makes the title one line, and refuses what no board can hold.
pub(super) fn tidy(mut item: Item) -> Result<Item> {
    let whole = item.title.trim().replace("\r\n", "\n");
    let (title, rest) = whole.split_once('\n').unwrap_or((&whole, ""));
    if title.is_empty() || title.chars().count() > LONGEST_TITLE {
        return Err(Error::Usage(format!(
            "a title has 1 to {LONGEST_TITLE} characters\nhint: put the rest in the description"
        )));
    }
    item.title = super::tags::unwrapped(&one_line(title, LONGEST_TITLE)).to_owned();
    item.description = format!("{rest}\n{}", item.description.replace("\r\n", "\n")).trim().to_owned();
    Ok(item)
}

pub(super) fn tags_of(item: &Item) -> impl Iterator<Item = (&'static str, String)> {
    let tags = [
        ("id", Some(item.id.clone())),
        ("priority", item.priority.map(|it| it.to_string())),
        ("impact", item.impact.map(|it| it.to_string())),
        ("effort", item.effort.map(|it| it.to_string())),
        ("action", item.action.clone()),
        ("assigned", item.assigned.clone()),
        ("after", Some(item.after.join(","))),
        ("repo", item.repo.clone()),
    ];
    tags.into_iter()
        .filter_map(|(key, value)| Some((key, one_line(&value?.replace('|', " "), LONGEST_TITLE))))
        .filter(|(_, it)| !it.is_empty())
}

fn checkbox(bullet: &str, inherited: Option<Priority>, item: &Item) -> String {
    let priority = item.priority.or(inherited.filter(|it| *it != Priority::default()).map(|_| Priority::default()));
    let tags: String =
        tags_of(&Item { priority, ..item.clone() }).map(|(key, value)| format!(" | {key}:{value}")).collect();
    let indent = bullet.replace(|c: char| !c.is_whitespace() && c != '>', " ");
    // After a blank line, nothing in the description can pass for a tag.
    let lines = (!item.description.is_empty()).then(|| [""].into_iter().chain(item.description.split(['\r', '\n'])));
    let beneath: String =
        lines.into_iter().flatten().map(|line| format!("\n{}", format!("{indent}{line}").trim_end())).collect();
    format!("{bullet}[ ] {}{tags}{beneath}", item.title.replace('|', "\\|"))
}

/// The table under the heading of that priority, else the last; and where its last row ends.
fn best_table(tables: &[Table], priority: Priority) -> (&Table, usize) {
    let filled = tables.iter().filter_map(|table| Some((table, table.rows.last()?)));
    let (table, last) = filled.max_by_key(|(_, row)| row.context.priority == Some(priority)).expect("one has rows");
    (table, last.range.end)
}

fn row(table: &Table, item: &mut Item) -> Result<String> {
    if item.id.is_empty() && table.columns.contains(&"id") {
        item.id = super::derive_id(&[&item.title]);
    }
    item.priority =
        item.priority.filter(|it| table.columns.contains(&"priority") || table.rows[0].context.priority != Some(*it));
    let own = [("title", item.title.clone()), ("description", one_line(&item.description, usize::MAX))];
    let cells: Vec<_> = tags_of(item).chain(own).filter(|(_, value)| !value.is_empty()).collect();
    if let Some((key, _)) = cells.iter().find(|(key, _)| !table.columns.contains(key)) {
        return Err(Error::Usage(format!(
            "the board's table has no column for the {key}\nhint: add one, or leave that out"
        )));
    }
    let cell = |column: &&str| {
        cells.iter().find(|(key, _)| key == column).map_or(String::new(), |(_, it)| it.replace('|', "\\|"))
    };
    Ok(format!("| {} |", table.columns.iter().map(cell).collect::<Vec<_>>().join(" | ")))
}
