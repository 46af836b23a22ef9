use burn::tensor::DType;
use kindling_kernels::mish;

use super::fixture::{Fixture, Force, Layout};
use crate::harness::*;

#[test]
fn mish_reuses_a_buffer_that_nothing_else_holds() {
    let Some(fixture) = Fixture::new(DType::F32, Layout::Padded, Force::Nothing) else {
        return;
    };
    let (x, _) = fixture.input(&random(&[5, 8], 1));
    // Only the input's own buffer has padded rows.
    assert_eq!(
        mish::forward(&fixture.launcher(), x.clone(), 20.0)
            .unwrap()
            .strides()[0],
        8
    );
    fixture.read(&x);
    assert_eq!(
        mish::forward(&fixture.launcher(), x, 20.0)
            .unwrap()
            .strides()[0],
        16
    );
}
