//! The same input gives the same bits, forward and backward.

use burn::tensor::{Bool, Tensor};
use kindling_catalogue::{Tier, entry, for_each_op};

use super::job::{FEW_ROWS, Job, bits, cases_of};
use crate::harness::*;

fn repeat(op: &str) {
    // A race needs many cubes in flight.
    if !runs(Tier::Gpu, &device()) {
        return;
    }
    for case in cases_of(
        &entry(op).unwrap(),
        if is_gpu() { 200_000 } else { FEW_ROWS },
    ) {
        let job = Job::new(&case, 1);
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

macro_rules! test {
    ($family:ident::$op:ident) => {
        #[test]
        fn $op() {
            repeat(stringify!($op));
        }
    };
}

for_each_op!(test);
