//! Numbering a text's characters.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};

/// Characters, sorted. A character's position is its symbol.
pub struct Alphabet(Vec<char>);

impl Alphabet {
    pub fn of(text: &str) -> Self {
        // Extended one by one, where collecting would first copy and sort the whole text.
        let mut characters = BTreeSet::new();
        characters.extend(text.chars());
        Self(characters.into_iter().collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let symbol_of = |character| match self.0.binary_search(&character) {
            Ok(position) => Ok(position as u32),
            Err(_) => Err(anyhow!("{character:?} is not in the text")),
        };
        text.chars().map(symbol_of).collect()
    }

    pub fn character_of(&self, symbol: u32) -> char {
        self.0[symbol as usize]
    }
}
