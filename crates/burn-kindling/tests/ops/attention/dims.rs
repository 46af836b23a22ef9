//! Heads of each size that has a tiling of its own, and of sizes that fill no tile.
//!
//! Every size compiles three or four large kernels, so there are several tests to run side by side.

use burn::tensor::DType;
use kindling_catalogue::Tier;
use kindling_catalogue::attention::Attention;

use super::agrees_with_the_oracle;
use crate::harness::*;

fn agree(dtype: DType, dims: &[usize]) {
    for setting in in_tier(Tier::Gpu, settings(&[dtype])) {
        for &dim in dims {
            agrees_with_the_oracle(&setting, &Attention::new(&[9, 200], [2, 1], dim).causal());
        }
    }
}

#[test]
fn dims_that_fill_no_tile_are_right_in_every_column() {
    for setting in in_tier(Tier::Gpu, settings(&[DType::BF16])) {
        for dim in [72, 104] {
            agrees_with_the_oracle(&setting, &Attention::new(&[130], [1, 1], dim));
        }
    }
}

macro_rules! tests {
    ($($name:ident: $dtype:ident),*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn narrow_heads_agree_with_the_oracle() {
                agree(DType::$dtype, &[1, 3, 32]);
            }

            #[test]
            fn usual_heads_agree_with_the_oracle() {
                agree(DType::$dtype, &[64, 72, 104]);
            }

            #[test]
            fn wide_heads_agree_with_the_oracle() {
                agree(DType::$dtype, &[128, 200, 256]);
            }
        }
    )*};
}

tests!(in_single: F32, in_half: F16, in_bfloat: BF16);
