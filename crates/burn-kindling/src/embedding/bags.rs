//! The grouping of ids into bags.

use crate::Segments;

/// How consecutive ids are grouped into bags.
///
/// You rarely need to name this type, because the functions that take it also take a `usize` or a
/// `&Segments`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Bags<'a> {
    /// Every bag has this many ids.
    OfSize(usize),
    /// Each segment is a bag.
    Ragged(&'a Segments),
}

impl From<usize> for Bags<'_> {
    fn from(size: usize) -> Self {
        Self::OfSize(size)
    }
}

impl<'a> From<&'a Segments> for Bags<'a> {
    fn from(segments: &'a Segments) -> Self {
        Self::Ragged(segments)
    }
}
