//! Groups sets by Jaccard similarity, with the result of comparing all pairs but not the cost.
//!
//! A set joins the earliest group whose first set is more than 0.80 like it, so no chain of small differences can join
//! two that have little in common. Two indexes each hold every such first set that could be alike, and the one with
//! fewer is asked: rare words do well where the vocabulary is large, and slices where it is small.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

/// With no more candidates than this, the second index is not worth asking.
const FEW: usize = 32;

/// Sets of different kinds are never alike.
pub(crate) struct Set {
    pub kind: u32,
    /// Ascending. Rarer words have lower numbers.
    pub words: Vec<u32>,
}

/// The first set of a group, in an index.
#[derive(Clone, Copy)]
struct First {
    at: usize,
    outline: u64,
}

/// For each set, the place of the first of its group.
pub(crate) fn group(sets: &[Set]) -> Vec<usize> {
    let (mut index, hasher) = (HashMap::<u64, Vec<First>>::default(), RandomState::default());
    let mut firsts = Vec::with_capacity(sets.len());
    for (at, set) in sets.iter().enumerate() {
        let lists = |keys: &[u64]| Vec::from_iter(keys.iter().filter_map(|key| index.get(key)));
        let size = |lists: &Vec<&Vec<First>>| lists.iter().map(|list| list.len()).sum::<usize>();
        let (rare, length, outline) = (set.rare_words(&hasher), set.words.len(), set.outline());
        let mut candidates = lists(&rare);
        if size(&candidates) > FEW.max(length * length / 8) {
            let counts = slices_for(length * 4 / 5 + 1)..=slices_for(length * 5 / 4);
            let others = lists(&Vec::from_iter(counts.flat_map(|count| set.slices(count, &hasher))));
            candidates = std::cmp::min_by_key(candidates, others, size);
        }
        let may_be = |other: &&First| ((other.outline ^ outline).count_ones() as usize) < slices_for(length);
        let first = candidates.into_iter().fold(at, |first, list| {
            let earlier = &list[..list.partition_point(|it| it.at < first)];
            earlier.iter().filter(may_be).find(|it| set.is_like(&sets[it.at])).map_or(first, |it| it.at)
        });
        if first == at {
            for key in rare.into_iter().chain(set.slices(slices_for(length), &hasher)) {
                index.entry(key).or_default().push(First { at, outline });
            }
        }
        firsts.push(first);
    }
    firsts
}

/// A set of this length differs from one that is like it in fewer words than this.
fn slices_for(length: usize) -> usize {
    length.div_ceil(4)
}

impl Set {
    /// Shared words cancel out, so each bit in which two outlines differ stands for a word that only one set has.
    fn outline(&self) -> u64 {
        self.words.iter().fold(0, |bits, word| bits ^ 1 << (word % 64))
    }

    /// Two sets that are alike share one of these.
    fn rare_words(&self, hasher: &RandomState) -> Vec<u64> {
        let rarest = &self.words[..self.words.len() - self.words.len() * 4 / 5];
        rarest.iter().map(|word| hasher.hash_one((self.kind, word))).collect()
    }

    /// With the vocabulary cut into `count` slices, what it has of each. Two sets that differ in fewer words agree in one.
    fn slices(&self, count: usize, hasher: &RandomState) -> Vec<u64> {
        let mut slices = Vec::from_iter((0..count).map(|slice| hasher.hash_one((self.kind, count, slice))));
        for word in &self.words {
            let slice = &mut slices[*word as usize % count];
            *slice = hasher.hash_one((*slice, word));
        }
        slices
    }

    fn is_like(&self, other: &Self) -> bool {
        let shared = self.words.iter().filter(|word| other.words.binary_search(word).is_ok()).count();
        self.kind == other.kind && shared * 5 > (self.words.len() + other.words.len() - shared) * 4
    }
}
