//! Buffers streamed deltas up to word boundaries, for redaction.

use agent_core::{DeltaType, Event, Events};

/// Passes deltas on in whole words, so that a key which arrives in pieces is still recognised.
pub(crate) struct Words<'e> {
    events: &'e Events,
    kind: DeltaType,
    held: String,
}

impl<'e> Words<'e> {
    const LONGEST: usize = 1024;

    pub fn new(events: &'e Events) -> Self {
        Self { events, kind: DeltaType::Text, held: String::new() }
    }

    pub fn push(&mut self, kind: DeltaType, text: &str) {
        if kind != self.kind {
            self.flush();
            self.kind = kind;
        }
        self.held.push_str(text);
        let whole = self.held.trim_end_matches(|c: char| c.is_ascii_graphic()).len();
        self.release(if self.held.len() - whole > Self::LONGEST { self.held.len() } else { whole });
    }

    pub fn flush(&mut self) {
        self.release(self.held.len());
    }

    fn release(&mut self, length: usize) {
        if length > 0 {
            self.events.emit(Event::Delta { delta_type: self.kind, content: self.held.drain(..length).collect() });
        }
    }
}
