use burn::tensor::DType;
use cubecl::prelude::Scalar;
use kindling_catalogue::embedding::oracle;
use kindling_kernels::embedding::{self as kernels, BagMode, Bags, Lookups, PooledGrad};
use kindling_kernels::ragged::SegmentTable;
use kindling_kernels::{KernelError, Launcher, TensorHandle};

use super::rig::{Force, Layout, Rig, in_every_variant};
use crate::embedding::{MODES, common_size, oracle_mode, skewed};
use crate::harness::*;

in_every_variant!(ragged_maxima);
in_every_variant! { sums_of_one_size:
    dense(F32, Dense, Nothing),
    f16_padded(F16, Padded, Nothing),
    bf16(BF16, Dense, Nothing),
    small_cubes(F32, Dense, SmallCubes),
    wide_addresses(F32, Padded, WideAddresses),
}
in_every_variant! { odd_shapes: padded(F32, Padded, Nothing), }
in_every_variant! { tiny_cubes: dense(F32, Dense, Nothing), }
in_every_variant! { stray_ids: dense(F32, Dense, Nothing), }
in_every_variant! { refusals: dense(F32, Dense, Nothing), }

/// Uploads ids, with gaps if the rig has them. Other layouts would change which rows they name.
fn upload_ids(rig: &Rig, ids: impl Iterator<Item = f64>) -> TensorHandle {
    let layout = match rig.layout {
        Layout::Gapped => Layout::Gapped,
        _ => Layout::Dense,
    };
    let rig = Rig {
        dtype: DType::I32,
        layout,
        force: Force::Nothing,
        ..rig.clone()
    };
    rig.input(&vector(&ids.collect::<Vec<_>>())).0
}

/// Checks the value and the gradients, the weights' too if it is `weighted`.
fn check(
    (rig, on): (&Rig, &Launcher),
    table: &Array,
    bags: &oracle::Bags,
    mode: BagMode,
    weighted: bool,
) {
    let (table, host_table) = rig.input(table);
    let (weights, host_weights) = weighted
        .then(|| rig.input(&random(&[bags.ids.len()], 2)))
        .unzip();
    let ragged = || {
        Bags::Ragged(
            SegmentTable::new(&bags.lengths)
                .unwrap()
                .upload(&rig.client),
        )
    };
    let lookups = Lookups {
        ids: upload_ids(rig, bags.ids.iter().map(|&id| id as f64)),
        bags: common_size(&bags.lengths).map_or_else(ragged, Bags::OfSize),
        weights,
    };
    let (host_weights, host_mode) = (host_weights.as_ref(), oracle_mode(mode));
    let value = oracle::embedding_bag(&host_table, host_weights, bags, host_mode);
    let (pooled, winners) = if mode == BagMode::Max {
        let index = u32::elem_type_native();
        let found = kernels::embedding_bag_with_indices(on, &table, &lookups, index).unwrap();
        (found.0, Some(found.1))
    } else {
        (
            kernels::embedding_bag(on, &table, &lookups, mode).unwrap(),
            None,
        )
    };
    rig.check(&pooled, &value, "value");

    let (grad, host_grad) = rig.input(&random(&value.shape, 3));
    let [table_grad, weights_grad] =
        oracle::embedding_bag_backward(&host_table, host_weights, bags, host_mode, &host_grad);
    let pooled = PooledGrad {
        grad,
        mode,
        winners,
    };
    let actual = kernels::table_gradient(on, &pooled, &lookups, table.shape()[0]).unwrap();
    rig.check(&actual, &table_grad, "the table's gradient");
    if weighted {
        let actual = kernels::weights_gradient(on, &pooled, &lookups, &table).unwrap();
        rig.check(&actual, &weights_grad, "the weights' gradient");
    }
}

/// Reads every kind of operand, in small bags and in ones that span blocks.
fn ragged_maxima(rig: &Rig) {
    let table = with_specials(&[300, 40], 2000, 1);
    for lengths in [
        random_lengths(90, 0..=9),
        vec![0, 3, 2500, 0, 129, 1, 900, 0],
    ] {
        let bags = skewed(lengths, 300);
        check((rig, &rig.launcher()), &table, &bags, BagMode::Max, true);
    }
}

/// One, two and three passes of the sort, with and without its counting kernel.
fn sums_of_one_size(rig: &Rig) {
    for (rows, bags) in [(1, 3), (256, 256), (1000, 9001), (70_000, 500)] {
        let (table, bags) = (random(&[rows, 8], 1), skewed(vec![4; bags], rows));
        check((rig, &rig.launcher()), &table, &bags, BagMode::Sum, false);
    }
}

/// Rows of one scalar, of a few and of several blocks, and runs that end exactly where tiles do.
fn odd_shapes(rig: &Rig) {
    let on = rig.launcher();
    for (width, lengths) in [
        (1, vec![5, 20_000, 0, 1]),
        (7, random_lengths(200, 0..=40)),
        (133, vec![9000, 0, 2]),
        (32, vec![1024, 2048, 32, 992]),
    ] {
        let mut bags = skewed(lengths, 50);
        if width == 32 {
            bags.ids = (0..4096).map(|position| position % 4 / 3 * 7).collect();
        }
        check(
            (rig, &on),
            &random(&[50, width], 1),
            &bags,
            BagMode::Mean,
            true,
        );
    }
}

/// As on the CPU runtime, whose cubes have a unit for each core.
fn tiny_cubes(rig: &Rig) {
    let (on, bags) = (
        rig.launcher().with_max_units(2),
        skewed(vec![3, 0, 600, 40], 300),
    );
    for mode in MODES {
        check((rig, &on), &random(&[300, 12], 1), &bags, mode, false);
    }
}

fn stray_ids(rig: &Rig) {
    let (on, mode) = (rig.launcher(), BagMode::Sum);
    let lookups = Lookups {
        ids: upload_ids(rig, [0.0, 3.0, -1.0, 2e9].into_iter()),
        bags: Bags::OfSize(2),
        weights: None,
    };
    let (table, _) = rig.input(&column(&[1.0, 10.0, 100.0]));
    let grad = kernels::embedding_bag(&on, &table, &lookups, mode).unwrap();
    rig.check(&grad, &column(&[101.0, 200.0]), "value");
    let pooled = PooledGrad {
        grad,
        mode,
        winners: None,
    };
    let table_grad = kernels::table_gradient(&on, &pooled, &lookups, 3).unwrap();
    rig.check(&table_grad, &column(&[101.0, 0.0, 501.0]), "gradient");
}

fn refusals(rig: &Rig) {
    let (on, matrix) = (rig.launcher(), |rows| rig.input(&random(&[rows, 2], 1)).0);
    let lookups = |size| Lookups {
        ids: upload_ids(rig, [0.0; 4].into_iter()),
        bags: Bags::OfSize(size),
        weights: None,
    };
    let backward = |bags, mode, size, rows| {
        let pooled = PooledGrad {
            grad: matrix(bags),
            mode,
            winners: None,
        };
        kernels::table_gradient(&on, &pooled, &lookups(size), rows)
    };
    let refused = |result: Result<TensorHandle, KernelError>, part: &str| {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    };
    refused(backward(2, BagMode::Sum, 2, 0), "a table of 0 rows");
    refused(
        backward(2, BagMode::Sum, 3, 5),
        "4 ids do not make bags of 3",
    );
    refused(backward(3, BagMode::Sum, 2, 5), "`grad` has shape [3, 2]");
    refused(backward(2, BagMode::Max, 2, 5), "`winners`");
    let float_ids = Lookups {
        ids: rig.input(&vector(&[0.0; 4])).0,
        ..lookups(2)
    };
    let pooled = kernels::embedding_bag(&on, &matrix(5), &float_ids, BagMode::Sum);
    refused(pooled, "`ids` has type");
}
