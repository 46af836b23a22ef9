//! Numbering class names.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// Marks that end a phrase. Others tell real labels apart, as in `C#` and `PRP$`.
const STOPS: [char; 8] = ['.', ',', ';', ':', '!', '?', '…', '。'];

/// Class names, sorted. A name's position is its class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Labels(Vec<String>);

impl<'a> FromIterator<&'a String> for Labels {
    fn from_iter<I: IntoIterator<Item = &'a String>>(names: I) -> Self {
        Self(BTreeSet::from_iter(names).into_iter().cloned().collect())
    }
}

impl Labels {
    /// The names in both sets of data. One that only the evaluation data has cannot be learnt,
    /// and is often a misspelling, so it draws a warning. So do names that are nearly the same.
    pub fn collect<'a>(
        train: impl IntoIterator<Item = &'a String>,
        eval: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let (train, eval) = (BTreeSet::from_iter(train), BTreeSet::from_iter(eval));
        let learnt = Self::from_iter(train.iter().copied());
        learnt.warn_of_others(eval.iter().copied());
        let all = Self::from_iter(train.union(&eval).copied());
        for names in all.lookalikes() {
            eprintln!(
                "warning: the labels {names:?} differ only in case, letter forms or final \
                 punctuation, and are separate classes"
            );
        }
        all
    }

    /// The groups of names that differ only in case, in letter forms such as full width, or in
    /// [`STOPS`] at their end.
    fn lookalikes(&self) -> Vec<Vec<&str>> {
        let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for name in &self.0 {
            let stem = name.trim_end_matches(|c: char| STOPS.contains(&c) || c.is_whitespace());
            // Some tag sets have `.` and `,` as tags.
            if !stem.is_empty() {
                let key = stem.nfkc().collect::<String>().to_lowercase();
                groups.entry(key).or_default().push(name);
            }
        }
        groups
            .into_values()
            .filter(|names| names.len() > 1)
            .collect()
    }

    /// Warns once of each of `names` that is not a class.
    pub fn warn_of_others<'a>(&self, names: impl IntoIterator<Item = &'a String>) {
        for name in BTreeSet::from_iter(names) {
            if self.class_of(name) == self.count() {
                eprintln!("warning: the label {name:?} is not in the training data");
            }
        }
    }

    /// How many classes there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The class of `name`. An unknown name gets one past the last, which no model predicts.
    pub fn class_of(&self, name: &str) -> usize {
        self.0
            .binary_search_by(|known| known.as_str().cmp(name))
            .unwrap_or(self.count())
    }

    /// The name of a class below [`Self::count`].
    pub fn name_of(&self, class: usize) -> &str {
        &self.0[class]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_the_names_of_both_sets_in_order() {
        let train = ["VERB", "NOUN", "VERB"].map(String::from);
        let labels = Labels::collect(&train, &["ADJ".to_owned()]);
        assert_eq!(labels.count(), 3);
        assert_eq!(
            ["ADJ", "NOUN", "VERB"].map(|n| labels.class_of(n)),
            [0, 1, 2]
        );
        assert_eq!(labels.name_of(1), "NOUN");
        assert_eq!(labels.class_of("ADP"), 3);
    }

    #[test]
    fn finds_names_that_differ_only_in_case_form_or_final_punctuation() {
        let train = ["card", "Card", "cards", "été", "C", "C#", ".", ","].map(String::from);
        let labels = Labels::collect(&train, &["card.", "ÉTÉ ?", "ｃａｒｄ"].map(String::from));
        assert_eq!(labels.count(), 11);
        assert_eq!(
            labels.lookalikes(),
            [
                vec!["Card", "card", "card.", "ｃａｒｄ"],
                vec!["ÉTÉ ?", "été"]
            ]
        );
    }
}
