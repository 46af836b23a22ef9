//! What to compute, and on what shapes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::launch::{KernelError, check};
use crate::primitives::segments::SegmentCounts;

/// A cube keeps whole heads of its rows in registers.
pub const WIDEST_HEAD: usize = 256;

/// Which keys each query sees, and how their scores become weights.
///
/// A query's *position* is its place among the keys of its sequence. Queries align with the end of
/// their keys, so query `i` of `m` has the position `i + n - m` among `n` keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AttentionOptions {
    causal: bool,
    window: Option<[usize; 2]>,
    scale: Option<f64>,
    softcap: Option<f64>,
    dropout: f64,
}

impl AttentionOptions {
    /// Each query sees all the keys of its sequence, and nothing is capped or dropped.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hides the keys past each query's position.
    pub fn with_causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Shows each query only the keys from `position - before` to `position + after`, both
    /// included. `usize::MAX` leaves a side open.
    pub fn with_window(self, before: usize, after: usize) -> Self {
        let window = Some([before, after]);
        Self { window, ..self }
    }

    /// Sets the finite number that multiplies each score. The default is `1 / sqrt(dim)`.
    pub fn with_scale(self, scale: f64) -> Self {
        let scale = Some(scale);
        Self { scale, ..self }
    }

    /// Turns each scaled score `s` into `softcap * tanh(s / softcap)`. The cap must be finite and
    /// above 0.
    pub fn with_softcap(self, softcap: f64) -> Self {
        let softcap = Some(softcap);
        Self { softcap, ..self }
    }

    /// Sets the probability of dropping each weight, which must be at least 0 and below 1. The
    /// weights that stay are divided by `1 - dropout`.
    pub fn with_dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }

    /// The scale for heads of `dim`.
    #[doc(hidden)]
    pub fn scale(&self, dim: usize) -> f64 {
        self.scale.unwrap_or((dim as f64).sqrt().recip())
    }

    #[doc(hidden)]
    pub fn softcap(&self) -> Option<f64> {
        self.softcap
    }

    #[doc(hidden)]
    pub fn dropout(&self) -> f64 {
        self.dropout
    }

    /// How far a query sees before its position, and after it.
    pub(super) fn reach(&self) -> [usize; 2] {
        let [before, after] = self.window.unwrap_or([usize::MAX; 2]);
        [before, if self.causal { 0 } else { after }]
    }

    /// The keys that `query` sees, in a sequence of this many queries and keys.
    #[doc(hidden)]
    pub fn seen_by(&self, query: usize, queries: usize, keys: usize) -> Range<usize> {
        let [before, after] = self.reach();
        let later = queries - 1 - query;
        let start = keys.saturating_sub((later + 1).saturating_add(before));
        start..keys.saturating_sub(later.saturating_sub(after))
    }

    /// Checks the options and the shapes of `q`, `k` and `v`, and gives the shape of the result.
    /// Without `keys`, the keys have the segments of the queries.
    #[doc(hidden)]
    pub fn output_shape(
        &self,
        [q, k, v]: [&[usize]; 3],
        queries: SegmentCounts,
        keys: Option<SegmentCounts>,
    ) -> Result<[usize; 3], KernelError> {
        self.check()?;
        let names = keys.map_or(["segments"; 2], |_| ["queries", "keys"]);
        let keys = keys.unwrap_or(queries);
        if queries.segments() != keys.segments() {
            return Err(KernelError::Argument(format!(
                "`queries` has {} segments, but `keys` has {}",
                queries.segments(),
                keys.segments()
            )));
        }
        let [rows, heads, dim] = packed_heads("q", q, names[0], queries)?;
        let [_, key_heads, key_dim] = packed_heads("k", k, names[1], keys)?;
        let [_, value_heads, value_dim] = packed_heads("v", v, names[1], keys)?;
        let (argument, found, expected) = if key_dim != dim {
            ("k", k, format!("the dim of `q`, {dim},"))
        } else if !heads.is_multiple_of(key_heads) {
            let expected = format!("a number of heads that divides the {heads} of `q`");
            ("k", k, expected)
        } else if value_heads != key_heads {
            (
                "v",
                v,
                format!("a tensor with the {key_heads} heads of `k`"),
            )
        } else {
            return Ok([rows, heads, value_dim]);
        };
        Err(check::wrong_shape(argument, found, expected))
    }

    fn check(&self) -> Result<(), KernelError> {
        let is_positive = |cap: &f64| cap.is_finite() && *cap > 0.0;
        let message = if let Some(scale) = self.scale.filter(|scale| !scale.is_finite()) {
            format!("`scale` must be finite, not {scale}")
        } else if let Some(cap) = self.softcap.filter(|cap| !is_positive(cap)) {
            format!("`softcap` must be finite and above 0, not {cap}")
        } else if !(0.0..1.0).contains(&self.dropout) {
            let dropout = self.dropout;
            format!("`dropout` must be at least 0 and below 1, not {dropout}")
        } else {
            return Ok(());
        };
        Err(KernelError::Argument(message))
    }
}

/// Checks that `shape` is `[rows, heads, dim]` for the segments that the caller knows as `name`.
fn packed_heads(
    argument: &'static str,
    shape: &[usize],
    name: &str,
    segments: SegmentCounts,
) -> Result<[usize; 3], KernelError> {
    let expected = match *shape {
        [rows, _, _] if rows != segments.rows() => {
            format!("a tensor with the {} rows of `{name}`", segments.rows())
        }
        [rows, heads, dim @ 1..=WIDEST_HEAD] => return Ok([rows, heads, dim]),
        _ => format!("[rows, heads, dim] with a dim from 1 to {WIDEST_HEAD}"),
    };
    Err(check::wrong_shape(argument, shape, expected))
}
