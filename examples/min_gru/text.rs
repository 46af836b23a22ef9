//! A text as sequences in which each character's class is the next character.

use anyhow::{Result, ensure};
use kindling_support::input::Source;
use kindling_support::training::Sample;

use super::alphabet::Alphabet;
use super::model::Symbol;

/// Characters in a sequence.
pub const WINDOW: usize = 128;

const HELD_OUT_ONE_IN: usize = 10;
/// One window to train on, one to evaluate on, and the character that follows it.
const FEWEST_CHARACTERS: usize = 2 * WINDOW + 1;

type Windows = Vec<Sample<Symbol>>;

/// The windows to train on, and the last tenth to evaluate on. Less than a window at the end of
/// the text is left out.
pub fn split(source: &Source, alphabet: &Alphabet) -> Result<(Windows, Windows)> {
    let symbols = alphabet.encode(source.text())?;
    let count = symbols.len();
    ensure!(
        count >= FEWEST_CHARACTERS,
        source.error(format!(
            "training needs at least {FEWEST_CHARACTERS} characters, and this has {count}"
        ))
    );

    let sample = |window: &[u32]| Sample {
        tokens: window[..WINDOW].iter().map(|&symbol| [symbol]).collect(),
        classes: window[1..].iter().map(|&next| next as usize).collect(),
    };
    let windows = symbols.windows(WINDOW + 1).step_by(WINDOW);
    let mut train: Windows = windows.map(sample).collect();
    let eval = train.split_off(train.len() - train.len().div_ceil(HELD_OUT_ONE_IN));
    Ok((train, eval))
}
