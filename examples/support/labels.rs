//! Numbering class names.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Class names, sorted. A name's position is its class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Labels(Vec<String>);

impl Labels {
    /// The names in both sets of data. One that only the evaluation data has cannot be learnt,
    /// and is often a misspelling, so it draws a warning.
    pub fn collect<'a>(
        train: impl IntoIterator<Item = &'a String>,
        eval: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let (train, eval) = (BTreeSet::from_iter(train), BTreeSet::from_iter(eval));
        let learnt = Self(train.iter().copied().cloned().collect());
        learnt.warn_of_others(eval.iter().copied());
        Self(train.union(&eval).copied().cloned().collect())
    }

    /// Warns once of each of `names` that is not a class.
    pub fn warn_of_others<'a>(&self, names: impl IntoIterator<Item = &'a String>) {
        for name in BTreeSet::from_iter(names) {
            if !self.0.contains(name) {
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
}
