//! Collapses the entries that say nearly the same.

use foldhash::{HashMap, HashSet};

use crate::Lesson;
use crate::entry::{self, entries};
use crate::grouping::{Set, group};
use crate::words::{is_common, lower, stem, words};

const MOST_THEMES: usize = 8;
const MOST_SAMPLES: usize = 3;
/// These turn what follows them round: `tabs, not spaces` is not `spaces, not tabs`. The `t` is that of `don't`.
const TURNING: &str = "not no never t cannot dont without avoid nor neither none except unless instead than over";
/// Each has an opposite, and one word is enough to say it.
const POLAR: &str = "always sometimes rarely only must may before after true false yes on off enable enabled disable \
    disabled allow allowed deny denied forbid forbidden required optional include exclude accept reject keep remove \
    delete increase decrease first last more less min max minimum maximum safe unsafe valid invalid passed failed \
    passes fails good bad right wrong correct incorrect";

pub struct Compressed {
    pub file: String,
    /// The number of entries.
    pub before: usize,
    pub after: usize,
}

/// Each group takes the place of its first entry, and the words of its latest, which may correct the others. All other lines stay as they are.
pub fn compress(file: &str) -> Compressed {
    let mut before = 0;
    let plain = entries(file).inspect(|_| before += 1).filter(|entry| entry.is_plain(file));
    let (spans, lessons): (Vec<_>, Vec<_>) = plain.filter_map(|it| Some((it.span.clone(), Lesson::of(&it)?))).unzip();
    let (firsts, mut groups) = (group(&sets(&lessons)), HashMap::<_, Vec<_>>::default());
    for (at, first) in firsts.iter().enumerate().filter(|(at, first)| at != *first) {
        groups.entry(*first).or_default().push(&lessons[at]);
    }
    let (mut shorter, mut copied, mut after) = (String::with_capacity(file.len()), 0, before);
    for (at, span) in spans.into_iter().enumerate().filter(|(at, _)| firsts[*at] != *at || groups.contains_key(at)) {
        shorter += &file[copied..span.start];
        copied = span.end;
        match groups.get(&at) {
            Some(others) => {
                let group = collapse(&lessons[at], others);
                shorter += &entry::line(&group.text, &group, file);
            }
            None => after -= 1,
        }
    }
    Compressed { file: shorter + &file[copied..], before, after }
}

/// Entries are of one kind if they have the same project and source, and cannot be each other's opposite.
fn sets(lessons: &[Lesson]) -> Vec<Set> {
    let (mut numbers, mut kinds) = (HashMap::<String, u32>::default(), HashMap::default());
    let (mut buffer, mut uses) = (String::new(), Vec::<u32>::new());
    let mut number = |word: &str| {
        let (word, next) = (lower(word, &mut buffer), numbers.len() as u32);
        numbers.get(word).copied().unwrap_or_else(|| *numbers.entry(word.to_owned()).or_insert(next))
    };
    let [turning, polar] =
        [TURNING, POLAR].map(|list| list.split_whitespace().map(&mut number).max().unwrap_or_default());
    let mut sets = Vec::new();
    for Lesson { text, project, source, .. } in lessons {
        let mut own = Vec::from_iter(words(text).map(&mut number));
        let turned = |(at, word): (usize, &u32)| (*word, own.get(at + 1).copied().filter(|_| *word <= turning));
        let stance = Vec::from_iter(own.iter().enumerate().filter(|(_, word)| **word <= polar).map(turned));
        let next = kinds.len() as u32;
        own.sort_unstable();
        own.dedup();
        uses.resize(uses.len().max(own.last().map_or(0, |last| *last as usize + 1)), 0);
        own.iter().for_each(|word| uses[*word as usize] += 1);
        sets.push(Set { kind: *kinds.entry((project, source, stance)).or_insert(next), words: own });
    }
    let (mut by_rarity, mut ranks) = (Vec::from_iter(0..uses.len()), vec![0; uses.len()]);
    by_rarity.sort_by_key(|word| uses[*word]);
    (0..).zip(by_rarity).for_each(|(rank, word)| ranks[word] = rank);
    for Set { words, .. } in &mut sets {
        words.iter_mut().for_each(|word| *word = ranks[*word as usize]);
        words.sort_unstable();
    }
    sets
}

fn collapse(first: &Lesson, others: &[&Lesson]) -> Lesson {
    let all = || [first].into_iter().chain(others.iter().copied());
    let (latest, mut seen) = (all().max_by_key(|it| it.until.or(it.at)).unwrap_or(first), HashSet::default());
    let mut themes = Vec::from_iter(words(&first.text).map(str::to_lowercase));
    themes.retain(|word| !is_common(stem(word)) && seen.insert(word.clone()));
    for text in all().flat_map(|it| it.samples.iter().chain([&it.text])) {
        let text = text.to_lowercase();
        themes.retain(|theme| words(&text).any(|word| word == theme));
    }
    themes.truncate(MOST_THEMES);
    let mut seen = HashSet::from_iter([&latest.text]);
    let wordings = all().rev().flat_map(|it| it.samples.iter().chain([&it.text])).filter(|text| seen.insert(text));
    Lesson {
        at: all().filter_map(|it| it.at).min(),
        until: all().filter_map(|it| it.until.or(it.at)).max(),
        count: Some(all().map(Lesson::count).fold(0, u64::saturating_add)),
        themes,
        samples: wordings.take(MOST_SAMPLES).cloned().collect(),
        ..latest.clone()
    }
}
