//! Places where a kernel cuts its work, which drawn sizes seldom hit.

use burn_kindling::{Segments, segment_sum, seq2col};
use kindling_catalogue::ragged::oracle;

use crate::harness::*;

/// Wide rows that are not whole vectors have a backward kernel of their own, in tiles of rows.
#[test]
fn windows_over_wide_odd_rows_stop_at_the_ends_of_segments() {
    let lengths = random_lengths(40, 0..=9);
    let x = random(&[lengths.iter().sum(), 33], 1);
    for setting in in_f32() {
        let segments = Segments::from_lengths(&lengths, &setting.device).unwrap();
        for window in [1, 2] {
            let value = oracle::seq2col(&x, &lengths, window);
            let backward = |grad: &Array| oracle::seq2col_backward(&lengths, window, grad);
            setting.agree(&x, |x| seq2col(x, &segments, window), &value, backward);
        }
    }
}

/// Long segments are cut at multiples of a power of two. These end just before, at and after one.
#[test]
fn long_segments_keep_the_rows_beside_a_cut() {
    let lengths = [4095, 4097, 4097, 4095];
    let x = random(&[lengths.iter().sum(), 24], 1);
    for setting in in_f32() {
        let segments = Segments::from_lengths(&lengths, &setting.device).unwrap();
        let sums = download(segment_sum(setting.tensor(&x), &segments));
        assert_close(&sums, &oracle::sum(&x, &lengths), setting.dtype, "sums");
    }
}
