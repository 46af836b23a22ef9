//! Results that must be filled although their inputs have no elements.

use burn::tensor::DType;
use kindling_kernels::embedding::{self, BagMode, Bags, Lookups, PooledGrad};
use kindling_kernels::patches::{self, Geometry, Window};
use kindling_kernels::ragged::{self, Pooling, SegmentTable};

use super::fixture::{Fixture, in_every_variant};
use crate::harness::*;

in_every_variant! { bags_of_no_ids: dense(F32, Dense, Nothing), }
in_every_variant! { segments_of_no_rows: dense(F32, Dense, Nothing), }
in_every_variant! { images_of_no_pixels: dense(F32, Dense, Nothing), }

fn images_of_no_pixels(fixture: &Fixture) {
    let window = Window {
        kernel: 2,
        stride: 1,
        dilation: 1,
        padding: [1, 1],
    };
    let geometry = Geometry::new([0, 3], [window; 2]).unwrap();
    let (x, _) = fixture.input(&Array::full(&[2, 3, 0, 3], 0.0));
    let columns = patches::im2col(&fixture.launcher(), &x, &geometry, 1.5).unwrap();
    fixture.check(&columns, &Array::full(&[2, 12, 4], 1.5), "columns");
}

fn bags_of_no_ids(fixture: &Fixture) {
    let (on, mode) = (fixture.launcher(), BagMode::Sum);
    let in_i32 = Fixture {
        dtype: DType::I32,
        ..fixture.clone()
    };
    let lookups = Lookups {
        ids: in_i32.input(&vector(&[])).0,
        bags: Bags::Ragged(SegmentTable::new(&[0; 3]).unwrap().upload(&fixture.client)),
        weights: None,
    };
    let (table, _) = fixture.input(&random(&[9, 7], 1));
    let value = embedding::embedding_bag(&on, &table, &lookups, mode).unwrap();
    fixture.check(&value, &Array::full(&[3, 7], 0.0), "value");
    let pooled = PooledGrad {
        grad: fixture.input(&random(&[3, 7], 2)).0,
        mode,
        winners: None,
    };
    let table_grad = embedding::table_gradient(&on, &pooled, &lookups, 9).unwrap();
    fixture.check(&table_grad, &Array::full(&[9, 7], 0.0), "gradient");
}

fn segments_of_no_rows(fixture: &Fixture) {
    let on = fixture.launcher();
    let segments = SegmentTable::new(&[0; 3]).unwrap().upload(&fixture.client);
    for width in [3, 40] {
        let (x, _) = fixture.input(&Array::full(&[0, width], 0.0));
        let pooled = ragged::pool(&on, &x, &segments, Pooling::Max).unwrap();
        fixture.check(&pooled, &Array::full(&[3, width], 0.0), "pooled");
        let padded = ragged::pad(&on, &x, &segments, 2, 1.5).unwrap();
        fixture.check(&padded, &Array::full(&[3, 2, width], 1.5), "padded");
    }
}
