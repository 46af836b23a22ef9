//! Characters that cannot be seen, which text picks up from web pages and word processors.

use anyhow::{Result, bail};

/// Whether a character only steers line breaks or writing direction, and so is no part of a word:
/// the soft hyphen, the zero-width space, the word joiner and their like, the bidirectional marks,
/// and Ctrl-Z, which ends each part of a file that was joined under DOS.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{1a}' | '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}'
        | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
}

/// Whether a character shows nothing at the edge of a text. Inside a word, the zero-width joiner
/// and non-joiner belong to its spelling.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || is_invisible(c) || matches!(c, '\u{200c}' | '\u{200d}')
}

/// A name as a reader sees it: trimmed, with nothing invisible, and one space between its words.
pub fn as_seen(name: &str) -> String {
    let name = name.trim_matches(is_blank).replace(is_invisible, "");
    Vec::from_iter(name.split_whitespace()).join(" ")
}

/// The label in a field. Control characters, such as a terminal's colour codes, would make it a
/// class of its own that looks like another.
pub fn label_in(field: &str) -> Result<String> {
    let label = as_seen(field);
    if let Some(control) = label.chars().find(|c| c.is_control()) {
        bail!("the label {label:?} holds the control character {control:?}");
    }
    Ok(label)
}
