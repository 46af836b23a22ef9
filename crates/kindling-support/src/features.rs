//! Hashed token features.
//!
//! A saved model's embedding table is indexed by these numbers. Changing any of them needs a new
//! format version for saved taggers.

/// Features per token.
pub const FEATURE_COUNT: usize = 4;

/// One token, as the ids that `HashEmbed` looks up.
pub type Features = [u32; FEATURE_COUNT];

const AFFIX_CHARS: usize = 3;
const LONGEST_SHAPE_RUN: usize = 3;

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
    [&lower, prefix, suffix, &shape(word)].map(|chars| hash(String::from_iter(chars).bytes()))
}

/// 32-bit FNV-1a. Unlike the standard library's hasher, it is the same in every Rust release.
pub fn hash(bytes: impl IntoIterator<Item = u8>) -> u32 {
    const OFFSET_BASIS: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;
    bytes.into_iter().fold(OFFSET_BASIS, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(PRIME)
    })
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
        parts.map(|part| hash(part.bytes()))
    }

    #[test]
    fn hash_is_fnv_1a() {
        assert_eq!(hash(*b""), 0x811c_9dc5);
        assert_eq!(hash(*b"a"), 0xe40c_292c);
        assert_eq!(hash(*b"foobar"), 0xbf9c_f968);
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
