//! A word as the ids that `HashEmbed` looks up. They are hashes, so there is no vocabulary.
//!
//! A saved model's embedding table is indexed by these numbers. Changing any of them needs a new
//! format version for saved taggers.

use kindling_support::input::Labels;
use kindling_support::input::conllu::Sentence;
use kindling_support::storage::stable_hash;
use kindling_support::training::Sample;

/// Features per token.
pub const FEATURE_COUNT: usize = 4;

/// One token, as the ids that `HashEmbed` looks up.
pub type Features = [u32; FEATURE_COUNT];

const AFFIX_CHARS: usize = 3;
const LONGEST_SHAPE_RUN: usize = 3;

/// The features of a sentence's words, and their classes among `tags`.
pub fn of_sentence(sentence: &Sentence, tags: &Labels) -> Sample<Features> {
    Sample {
        tokens: of_words(&sentence.words),
        classes: sentence.tags.iter().map(|tag| tags.class_of(tag)).collect(),
    }
}

/// The features of each word.
pub fn of_words(words: &[String]) -> Vec<Features> {
    words.iter().map(|word| of_word(word)).collect()
}

/// A word's lower-case form, prefix and suffix, and its shape. All but the first are shared by
/// many words, so they say something about a word that training never saw.
fn of_word(word: &str) -> Features {
    let lower: Vec<char> = word.to_lowercase().chars().collect();
    let affix = lower.len().min(AFFIX_CHARS);
    let (prefix, suffix) = (&lower[..affix], &lower[lower.len() - affix..]);
    [&lower, prefix, suffix, &shape(word)]
        .map(|chars| stable_hash(String::from_iter(chars).bytes()))
}

/// Letters and digits replaced by their kind, with long runs cut: `Boeing-747` is `Xxxx-ddd`.
fn shape(word: &str) -> Vec<char> {
    let kinds: Vec<char> = word
        .chars()
        .map(|c| match c {
            _ if c.is_uppercase() => 'X',
            _ if c.is_alphabetic() => 'x',
            _ if c.is_numeric() => 'd',
            _ => c,
        })
        .collect();
    kinds
        .chunk_by(PartialEq::eq)
        .flat_map(|run| run.iter().copied().take(LONGEST_SHAPE_RUN))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hashes(parts: [&str; FEATURE_COUNT]) -> Features {
        parts.map(|part| stable_hash(part.bytes()))
    }

    #[test]
    fn features_are_form_prefix_suffix_and_shape() {
        let expected = hashes(["boeing-747", "boe", "747", "Xxxx-ddd"]);
        assert_eq!(of_word("Boeing-747"), expected);
    }

    #[test]
    fn affixes_count_characters_and_fit_short_words() {
        assert_eq!(of_word("Étés"), hashes(["étés", "été", "tés", "Xxxx"]));
        assert_eq!(of_word("I"), hashes(["i", "i", "i", "X"]));
    }
}
