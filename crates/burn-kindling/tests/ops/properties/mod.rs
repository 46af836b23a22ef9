//! Properties that hold for any shape, layout, option and type, on seeded cases that shrink.
//!
//! `PROPTEST_CASES` sets the cases for each op, property and device, and `PROPTEST_RNG_SEED` draws
//! others.

mod laws;
mod trial;
mod view;

use burn::tensor::DType;
use kindling_catalogue::{Tier, entry, for_each_op};

use self::trial::for_all;
use crate::harness::{devices, runs};

macro_rules! test {
    ($family:ident::$op:ident) => {
        #[test]
        fn $op() {
            obeys_the_laws(stringify!($op));
        }
    };
}

for_each_op!(test);

fn obeys_the_laws(op: &str) {
    let entry = entry(op).unwrap();
    let has_gradients = entry.typical[0].differentiable_outputs().next().is_some();
    for device in devices() {
        // The last two laws mostly guard against a mistake that the oracle shares with the op, which
        // shows on every device.
        let every_law = runs(Tier::Gpu, &device);
        for_all(&entry, entry.dtypes, &device, |trial| {
            laws::agrees_with_the_oracle(trial);
            if every_law && trial.case.op.is_linear() {
                laws::has_its_adjoint(trial);
            }
        });
        if every_law && has_gradients {
            for_all(
                &entry,
                &[DType::F64],
                &device,
                laws::matches_finite_differences,
            );
        }
    }
}
