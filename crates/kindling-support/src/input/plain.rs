//! Plain text with one sentence a line.

use anyhow::{Result, ensure};

use super::conllu;
use super::source::{Source, check_word_count};
use super::tokenizer::tokenize;

/// The words of each line that has any.
pub fn parse(source: &Source) -> Result<Vec<Vec<String>>> {
    source.ensure_short_lines()?;
    let mut sentences = Vec::new();
    for (number, line) in source.lines() {
        let words = words_of(line).map_err(|cause| source.error_at(number, cause))?;
        if !words.is_empty() {
            sentences.push(words);
        }
    }
    ensure!(!sentences.is_empty(), source.error("has no text"));
    Ok(sentences)
}

fn words_of(line: &str) -> Result<Vec<String>> {
    ensure!(
        !conllu::is_word_line(line),
        "this is CoNLL-U; expected plain text, one sentence a line"
    );
    let words = tokenize(line);
    check_word_count(words.len())?;
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_text(text: &str) -> Result<Vec<Vec<String>>> {
        parse(&Source::decode("f", text.as_bytes())?)
    }

    #[test]
    fn skips_blank_lines() {
        let sentences = parse_text("Go!\n \nI can't").unwrap();
        assert_eq!(sentences, [vec!["Go", "!"], vec!["I", "ca", "n't"]]);
    }

    #[test]
    fn refuses_what_is_not_a_sentence() {
        let error_of = |text: &str| parse_text(text).unwrap_err().to_string();
        assert!(error_of("1\tGo\t_\t_\t_\t_\t_\t_\t_\t_").starts_with("f:1: this is CoNLL-U"));
        assert!(error_of(&"a ".repeat(5000)).starts_with("f:1: more than the limit"));
        assert_eq!(error_of("\n"), "f: has no text");
    }
}
