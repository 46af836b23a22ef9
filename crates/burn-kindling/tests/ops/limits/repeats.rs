//! The same input gives the same bits, forward and backward.

use burn::tensor::{Bool, Tensor};

use super::jobs::{self, Case, FEW_ROWS, Job, bits};
use crate::harness::*;

fn repeat(cases: &[Case]) {
    for &case in cases {
        let mut job = Job::new(case, if is_gpu() { 200_000 } else { FEW_ROWS }, 1);
        let first = job.run();
        // Compared on the device, as reading every run back would take far longer than making it.
        let mut changed: Vec<_> = first.iter().map(|own| differs(own, own)).collect();
        for _ in 0..repeats(200) {
            let runs = changed.into_iter().zip(job.run()).zip(&first);
            let note = |((changed, later), first): ((Tensor<1, Bool>, _), _)| {
                changed.bool_or(differs(&later, first))
            };
            changed = runs.map(note).collect();
            device().sync().unwrap();
        }
        for (number, (changed, first)) in changed.into_iter().zip(first).enumerate() {
            let name = format!("result {number} of {}", job.name);
            let len = bits(first, &name).len();
            let count = changed
                .into_data()
                .iter::<bool>()
                .filter(|&own| own)
                .count();
            assert_eq!(count, 0, "{name} changed in {count} of {len} elements");
        }
    }
}

/// The reciprocals tell 0 from -0.
fn differs(a: &Tensor<1>, b: &Tensor<1>) -> Tensor<1, Bool> {
    let in_sign = a.clone().recip().not_equal(b.clone().recip());
    a.clone().not_equal(b.clone()).bool_or(in_sign)
}

macro_rules! tests {
    ($($name:ident: $cases:ident,)+) => {$(
        #[test]
        fn $name() {
            repeat(jobs::$cases);
        }
    )+};
}

tests! {
    pooling: POOLING,
    softmax: SOFTMAX,
    gathers: GATHERS,
    scans: SCANS,
    the_longest_scan: LONGEST_SCAN,
    recurrences: RECURRENCES,
    elementwise: ELEMENTWISE,
    norms: NORMS,
    embeddings: EMBEDDINGS,
}
