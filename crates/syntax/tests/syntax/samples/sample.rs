#![deny(warnings)]
use std::fmt;

pub const LIMIT: usize = 0x10;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Fast,
    Slow,
}

pub struct Cart {
    pub items: Vec<u32>,
    pub mode: Mode,
}

impl Cart {
    pub fn get_total(&self, limit: Option<u32>) -> Result<u32, String> {
        let mut total = 0;
        for index in 0..self.items.len() {
            if index >= LIMIT && self.mode == Mode::Fast {
                break;
            }
            total += self.items[index] * 2;
        }
        if let Some(limit) = limit {
            return Err(format!("total {total} exceeds {}", limit + 1));
        }
        Ok(total)
    }

    pub fn reset(&mut self) {
        self.mode = Mode::Slow;
        self.items.clear()
    }
}

pub fn find_word<'a>(text: &'a str, pair: (char, bool)) -> Option<&'a str> {
    text.trim()
        .split(pair.0)
        .find(|word| !word.is_empty() && matches!(word.len(), 1..=3))
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Mode::Fast => write!(formatter, "fast"),
            Mode::Slow => formatter.write_str(r#"slow"#),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn limit_is_positive() {
        assert!(super::LIMIT > 0);
    }
}
