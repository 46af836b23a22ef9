//! The public functions, on a huge view of one element.

use burn::tensor::{DType, Tensor};
use burn_kindling::*;
use cubecl::prelude::AddressType;

use crate::harness::*;

const SHAPE: [usize; 2] = [70_000, 65_536];

fn ones<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    Tensor::<D>::ones([1; D], &device()).expand(shape)
}

#[test]
fn cumsum_counts_past_2_to_the_32_elements() {
    let Some(cube) = cube_device_for("the limit on size") else {
        return;
    };
    let client = cube.client();
    if client.name() != "cuda" {
        return announce("a scan of 2^32 elements needs 19 GB, so it is tested on CUDA only");
    }
    let _turn = super::take_turn();
    for dim in 0..2 {
        let counts = cumsum(ones(SHAPE), dim);
        for row in [0, 32_767, 32_768, 65_536, 69_999] {
            let expected = Array::from_fn(&[1, 65_536], |column| [row, column][dim] as f64 + 1.0);
            assert_exact(
                &download(counts.clone().narrow(0, row, 1)),
                &expected,
                "a row of counts",
            );
        }
        drop(counts);
        device().sync().unwrap();
        client.memory_cleanup().unwrap();
    }
}

#[test]
fn the_row_ops_reach_a_last_row_past_2_to_the_31_elements() {
    let Some(cube) = cube_device_for("the limit on size") else {
        return;
    };
    let client = cube.client();
    if client.name() != "cuda" {
        return announce("row ops on 2^31 elements need 9 GB, so they are tested on CUDA only");
    }
    let _turn = super::take_turn();
    let (last, device) = (1 << 23, device());
    let marks = Array::from_fn(&[last + 1], |row| f64::from(row == last));
    let column =
        upload::<1, burn::tensor::Float>(&marks, DType::BF16, &device).unsqueeze_dim::<2>(1);
    let x = affine(column.expand([last + 1, 256]), 1.0, 0.0);
    let ops: [(&dyn Fn() -> Tensor<2>, f64); 2] = [
        (
            &|| rms_norm(x.clone(), Tensor::ones([256], &device), 1e-6),
            1.0,
        ),
        (&|| swiglu(x.clone(), x.clone()), 0.731),
    ];
    for (op, value) in ops {
        let y = op();
        for (row, value) in [(0, 0.0), (last - 1, 0.0), (last, value)] {
            let found = download(y.clone().narrow(0, row, 1));
            assert_close(&found, &Array::full(&[1, 256], value), DType::BF16, "a row");
        }
    }
    drop(x);
    device.sync().unwrap();
    client.memory_cleanup().unwrap();
}

#[test]
fn a_runtime_without_64_bit_indices_refuses() {
    let Some(cube) = cube_device_for("the limit on size") else {
        return;
    };
    if cube.client().features().supports_address(AddressType::U64) {
        return announce("this runtime has 64-bit indices, so their refusal is not tested");
    }
    let ([rows, width], device) = (SHAPE, device());
    let segments = Segments::from_lengths(&[rows], &device).unwrap();
    let ids = Ids::from_slice(&[0], rows, &device).unwrap();
    let (x, row) = (|| ones(SHAPE), || ones([width]));
    let (patches, norm) = (
        || PatchOptions::new([1, 1]),
        NormOptions::new(Activation::Mish),
    );
    let refused = |op: &str, call: &dyn Fn()| {
        assert_refused(call, &[op, "4587520000 elements", "64-bit"]);
    };
    macro_rules! refused {
        ($($op:ident($($argument:expr),*);)+) => {
            $(refused(stringify!($op), &|| drop($op($($argument),*)));)+
        };
    }
    refused! {
        cumsum(x(), 0);
        linear_recurrence(x(), x(), None, ScanOptions::dim(0));
        seq2col(x(), &segments, 0);
        segment_sum(x(), &segments);
        segment_max(x(), &segments);
        segment_first(x(), &segments);
        segment_softmax(x(), &segments);
        segment_broadcast(ones([1, width]), &segments);
        pad(x(), &segments, PadOptions::new());
        unpad(ones([1, rows, width]), &segments);
        maxout(x(), 2);
        mish(x());
        im2col(ones([1, 1, rows, width]), patches());
        col2im(ones([1, 1, rows * width]), SHAPE, patches());
        scale_bias(x(), row(), row(), 1);
        pairwise(ones([rows, 1]), ones([1, width]), BinaryOp::Add);
        embedding_bag(x(), &ids, 1, BagMode::Sum);
        activation_norm(x(), row(), row(), row(), None, norm);
        rms_norm(x(), row(), 0.0);
        swiglu(x(), x());
        rotary(ones([rows, 1, width]), &segments, RotaryOptions::new(100.0));
        cross_entropy(x(), Tensor::zeros([rows], &device), LossOptions::new());
    }
}
