//! Splitting English text into words, roughly as Universal Dependencies treebanks do.

use unicode_segmentation::UnicodeSegmentation;

use super::invisible::{is_blank, is_invisible};

const CLITICS: [&str; 7] = ["n't", "'s", "'m", "'d", "'re", "'ve", "'ll"];

/// Splits at white space, then takes punctuation and clitics off the ends of each piece.
/// Punctuation inside a piece stays, which keeps numbers and addresses whole. No cut falls inside a
/// grapheme cluster, so a letter keeps its marks and an emoji its parts.
pub fn tokenize(text: &str) -> Vec<String> {
    let graphemes: Clusters = |piece| piece.trim_matches(is_blank).graphemes(true).collect();
    words_of(&text.replace(is_invisible, ""), graphemes)
}

/// The words that a run folder of format version 1 was trained on. It cut between any two
/// characters, so it took a word's last combining marks for punctuation.
pub fn tokenize_as_version_1(text: &str) -> Vec<String> {
    words_of(text, |piece| piece.split_inclusive(|_| true).collect())
}

/// Divides a piece of text into the parts that must stay whole.
type Clusters = fn(&str) -> Vec<&str>;

fn words_of(text: &str, clusters: Clusters) -> Vec<String> {
    let mut words = Vec::new();
    for piece in text.replace('’', "'").split_whitespace() {
        let clusters = clusters(piece);
        let start = clusters.iter().take_while(is_punctuation).count();
        let (opening, rest) = clusters.split_at(start);
        let end = rest.len() - rest.iter().rev().take_while(is_punctuation).count();
        let (core, closing) = (rest[..end].concat(), &rest[end..]);

        words.extend(runs(opening));
        let (stem, clitic) = split_clitic(&core);
        let parts = [stem, clitic].into_iter().filter(|part| !part.is_empty());
        words.extend(parts.map(str::to_owned));
        words.extend(runs(closing));
    }
    words
}

fn is_punctuation(cluster: &&&str) -> bool {
    !cluster.chars().any(char::is_alphanumeric)
}

/// A repeated mark, such as `...`, is one word.
fn runs(punctuation: &[&str]) -> Vec<String> {
    let runs = punctuation.chunk_by(PartialEq::eq);
    runs.map(<[&str]>::concat).collect()
}

fn split_clitic(word: &str) -> (&str, &str) {
    let split = |clitic: &&str| {
        let (stem, ending) = word.split_at_checked(word.len().checked_sub(clitic.len())?)?;
        ending
            .eq_ignore_ascii_case(clitic)
            .then_some((stem, ending))
    };
    CLITICS.iter().find_map(split).unwrap_or((word, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spaced(text: &str) -> String {
        tokenize(text).join(" ")
    }

    #[test]
    fn version_1_cut_marks_off() {
        assert_eq!(
            tokenize_as_version_1("ไม่! isn’t"),
            ["ไม", "\u{e48}", "!", "is", "n't"]
        );
    }

    #[test]
    fn punctuation_comes_off_the_ends_only() {
        assert_eq!(
            spaced("(\"Wait...\") -- £1,000.50?!"),
            "( \" Wait ... \" ) -- £ 1,000.50 ? !"
        );
        assert_eq!(spaced("me@example.org."), "me@example.org .");
    }

    #[test]
    fn clitics_are_words() {
        assert_eq!(spaced("I'm sure they DON’T"), "I 'm sure they DO N'T");
        assert_eq!(spaced("o'clock café n't"), "o'clock café n't");
    }

    #[test]
    fn letters_keep_their_marks_and_emoji_their_parts() {
        assert_eq!(spaced("ไม่ได้ (ใช่) தமிழ்."), "ไม่ได้ ( ใช่ ) தமிழ் .");
        assert_eq!(
            spaced("ok👩\u{200d}🎨🇹🇭❤\u{fe0f}!"),
            "ok 👩\u{200d}🎨 🇹🇭 ❤\u{fe0f} !"
        );
    }

    #[test]
    fn invisible_characters_are_dropped_unless_they_spell_a_word() {
        assert_eq!(spaced("\u{200e}my ca\u{ad}rd\u{200b} \u{200d}"), "my card");
        assert_eq!(spaced("می\u{200c}روم"), "می\u{200c}روم");
    }

    #[test]
    fn white_space_has_no_words() {
        assert!(tokenize(" \t\u{a0}\n").is_empty());
    }
}
