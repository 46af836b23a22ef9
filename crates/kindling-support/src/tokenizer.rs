//! Splitting English text into words, roughly as Universal Dependencies treebanks do.

const CLITICS: [&str; 7] = ["n't", "'s", "'m", "'d", "'re", "'ve", "'ll"];

/// Splits at white space, then takes punctuation and clitics off the ends of each piece.
/// Punctuation inside a piece stays, which keeps numbers and addresses whole.
pub fn tokenize(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for piece in text.replace('’', "'").split_whitespace() {
        let rest = piece.trim_start_matches(is_punctuation);
        let core = rest.trim_end_matches(is_punctuation);
        words.extend(runs(&piece[..piece.len() - rest.len()]));
        let (stem, clitic) = split_clitic(core);
        let parts = [stem, clitic].into_iter().filter(|part| !part.is_empty());
        words.extend(parts.map(str::to_owned));
        words.extend(runs(&rest[core.len()..]));
    }
    words
}

fn is_punctuation(c: char) -> bool {
    !c.is_alphanumeric()
}

/// A repeated mark, such as `...`, is one word.
fn runs(punctuation: &str) -> Vec<String> {
    let marks: Vec<char> = punctuation.chars().collect();
    marks
        .chunk_by(PartialEq::eq)
        .map(String::from_iter)
        .collect()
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
    fn white_space_has_no_words() {
        assert!(tokenize(" \t\u{a0}\n").is_empty());
    }
}
