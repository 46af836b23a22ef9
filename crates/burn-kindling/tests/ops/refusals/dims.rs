use burn::tensor::{AsIndex, Device, Tensor};
use burn_kindling::*;

use crate::harness::*;

fn ones<const D: usize>() -> Tensor<D> {
    Tensor::ones([2; D], &Device::flex())
}

fn assert_out_of_range(dim: impl AsIndex) {
    let named = format!("dim {dim:?}");
    assert_refused(|| cumsum(ones::<2>(), dim), &["cumsum: ", &named, "[2, 2]"]);
    assert_refused(|| cumprod(ones::<2>(), dim), &["cumprod: ", &named]);
    assert_refused(|| cummax(ones::<2>(), dim), &["cummax: ", &named]);
    assert_refused(|| cummin(ones::<2>(), dim), &["cummin: ", &named]);
    assert_refused(
        || logcumsumexp(ones::<2>(), dim),
        &["logcumsumexp: ", &named],
    );
    assert_refused(
        || scan(ones::<2>(), ScanOp::Sum, ScanOptions::dim(dim)),
        &[&named],
    );
    assert_refused(
        || scan(ones::<2>(), ScanOp::Sum, ScanOptions::dims([dim])),
        &[&named],
    );
    assert_refused(
        || scale(ones::<2>(), ones::<1>(), dim),
        &["scale: ", &named],
    );
    assert_refused(|| bias(ones::<2>(), ones::<1>(), dim), &["bias: ", &named]);
    assert_refused(
        || scale_bias(ones::<2>(), ones::<1>(), ones::<1>(), dim),
        &["scale_bias: ", &named],
    );
}

#[test]
fn a_huge_dim_does_not_wrap_around() {
    assert_out_of_range(usize::MAX);
    assert_out_of_range(u64::MAX - 1);
    assert_out_of_range(isize::MIN);
    assert_out_of_range(isize::MAX);
    assert_refused(
        || ScanOptions::dims(0..usize::MAX),
        &["ScanOptions: ", "limit of 64"],
    );
}

#[test]
fn a_negative_dim_of_any_type_counts_from_the_last() {
    #[derive(Clone, Copy, Debug)]
    struct Last;

    impl AsIndex for Last {
        fn as_index(self) -> isize {
            -1
        }
    }

    for sums in [cumsum(ones::<2>(), -1i8), cumsum(ones::<2>(), Last)] {
        assert_eq!(download(sums).data, [1.0, 2.0, 1.0, 2.0]);
    }
}
