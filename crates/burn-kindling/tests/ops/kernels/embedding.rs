use burn::tensor::DType;
use kindling_kernels::embedding::{self as kernels, BagMode, Bags, Lookups, PooledGrad};
use kindling_kernels::{KernelError, TensorHandle};

use super::fixture::{Fixture, in_every_variant};
use crate::harness::*;

in_every_variant! { stray_ids: dense(F32, Dense, Nothing), }
in_every_variant! { refusals: dense(F32, Dense, Nothing), }

fn upload_ids(fixture: &Fixture, ids: &[f64]) -> TensorHandle {
    let in_i32 = Fixture {
        dtype: DType::I32,
        ..fixture.clone()
    };
    in_i32.input(&vector(ids)).0
}

fn stray_ids(fixture: &Fixture) {
    let (on, mode) = (fixture.launcher(), BagMode::Sum);
    let lookups = Lookups {
        ids: upload_ids(fixture, &[0.0, 3.0, -1.0, 2e9]),
        bags: Bags::OfSize(2),
        weights: None,
    };
    let (table, _) = fixture.input(&column(&[1.0, 10.0, 100.0]));
    let grad = kernels::embedding_bag(&on, &table, &lookups, mode).unwrap();
    fixture.check(&grad, &column(&[101.0, 200.0]), "value");
    let pooled = PooledGrad {
        grad,
        mode,
        winners: None,
    };
    let table_grad = kernels::table_gradient(&on, &pooled, &lookups, 3).unwrap();
    fixture.check(&table_grad, &column(&[101.0, 0.0, 501.0]), "gradient");
}

fn refusals(fixture: &Fixture) {
    let (on, matrix) = (fixture.launcher(), |rows| {
        fixture.input(&random(&[rows, 2], 1)).0
    });
    let lookups = |size| Lookups {
        ids: upload_ids(fixture, &[0.0; 4]),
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
        ids: fixture.input(&vector(&[0.0; 4])).0,
        ..lookups(2)
    };
    let pooled = kernels::embedding_bag(&on, &matrix(5), &float_ids, BagMode::Sum);
    refused(pooled, "`ids` has type");
}
