//! Keeps both ends of a command's output in bounded memory, and all of it in a file once it outgrows them.

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

const HEAD: usize = 3_000;
const TAIL: usize = 5_000;
/// Bytes of one command's output that are saved.
const SAVED: u64 = 64 << 20;

#[derive(Debug, Clone, Default)]
pub struct Captured {
    /// All of the output, or its ends around a line that says where the rest is.
    pub text: String,
    /// The whole output, if `text` is not.
    pub saved: Option<PathBuf>,
    /// Where it would be saved.
    path: PathBuf,
    /// Some of it is gone.
    is_partial: bool,
}

impl Captured {
    /// As far as it was saved.
    pub fn whole(&self) -> Cow<'_, str> {
        let saved = self.saved.as_ref().and_then(|path| std::fs::read(path).ok());
        saved.map_or(self.text.as_str().into(), |bytes| String::from_utf8_lossy_owned(bytes).into())
    }

    /// The ends of what `shorten` makes of the whole, and where that is. If it cannot be saved, it is not shortened.
    pub fn abridged(&self, shorten: impl FnOnce(&str) -> Option<String>) -> Option<String> {
        if self.is_partial {
            return None;
        }
        let (short, mut ends) = (shorten(&self.whole())?, Capture::new(PathBuf::new()));
        if self.saved.is_none() {
            std::fs::write(&self.path, &self.text).ok()?;
        }
        ends.push(short.as_bytes());
        let place = whole_is_in(&self.path);
        Some(if ends.overflowed() { ends.around(&place) } else { format!("{}\n[{place}]", short.trim_end()) })
    }
}

fn whole_is_in(path: &Path) -> String {
    format!("read or search the whole output in {}", path.display())
}

pub(crate) struct Capture {
    path: PathBuf,
    /// Becomes `None` again if the disk fills up.
    file: Option<File>,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
}

impl Capture {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, head: Vec::new(), tail: Vec::new(), total: 0 }
    }

    fn overflowed(&self) -> bool {
        self.total > (HEAD + TAIL) as u64
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (was_whole, room) = (!self.overflowed(), SAVED.saturating_sub(self.total));
        self.total += bytes.len() as u64;
        if was_whole && self.overflowed() {
            let earlier = [&self.head[..], &self.tail].concat();
            self.file = File::create(&self.path).and_then(|mut file| file.write_all(&earlier).map(|()| file)).ok();
        }
        self.file.take_if(|file| file.write_all(&bytes[..bytes.len().min(room as usize)]).is_err());

        let (head, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(&rest[rest.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
    }

    pub fn finish(self) -> Captured {
        let place = match self.file {
            None => "they could not be saved".to_owned(),
            Some(_) if self.total > SAVED => format!("the first {} MB are in {}", SAVED >> 20, self.path.display()),
            Some(_) => whole_is_in(&self.path),
        };
        let is_partial = self.overflowed() && (self.file.is_none() || self.total > SAVED);
        Captured { text: self.around(&place), saved: self.file.map(|_| self.path.clone()), path: self.path, is_partial }
    }

    /// `place` says where the middle is, if that is left out.
    fn around(&self, place: &str) -> String {
        if !self.overflowed() {
            return String::from_utf8_lossy_owned([&self.head[..], &self.tail].concat());
        }
        // Cut between lines, or else between words, so that no half of a secret slips past redaction.
        let separators: [fn(&u8) -> bool; 2] = [|byte| *byte == b'\n', |byte| b" \t\",".contains(byte)];
        let end = separators.iter().find_map(|is| self.head.iter().rposition(is).filter(|at| *at > HEAD / 2));
        let start = separators.iter().find_map(|is| self.tail.iter().position(is).filter(|at| *at < TAIL / 2));
        let (head, tail) = (&self.head[..end.unwrap_or(HEAD)], &self.tail[start.map_or(0, |at| at + 1)..]);
        let left_out = self.total - (head.len() + tail.len()) as u64;
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        format!("{head}\n[{left_out} bytes left out; {place}]\n{tail}")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn nothing_is_lost_however_the_output_arrives(lines in 0..3000usize, chunk in 1..20_000usize) {
            let whole: String = (0..lines).map(|n| format!("é line {n}\n")).collect();
            let dir = tempfile::tempdir().unwrap();
            let mut capture = Capture::new(dir.path().join("log"));
            whole.as_bytes().chunks(chunk).for_each(|bytes| capture.push(bytes));
            let Captured { text, saved, .. } = capture.finish();
            match saved {
                None => prop_assert_eq!(text, whole),
                Some(path) => {
                    prop_assert_eq!(&std::fs::read_to_string(path).unwrap(), &whole);
                    prop_assert!(text.len() < HEAD + TAIL + 200 && text.starts_with("é line 0\n"));
                    prop_assert_eq!(text.lines().last(), whole.lines().last());
                    prop_assert!(text.lines().all(|line| line.starts_with("é line ") || line.contains("left out")));
                }
            }
        }
    }
}
