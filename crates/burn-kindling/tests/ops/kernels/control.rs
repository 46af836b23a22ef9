//! Deliberate faults, to show that a sanitizer would see real ones.

use burn::tensor::DType;
use cubecl::MemoryScope;
use cubecl::prelude::Scalar;
use kindling_kernels::{TensorHandle, mish};

use super::fixture::{FRESH_BUFFERS, Fixture, Force, Layout};
use crate::harness::*;

/// `initcheck` must report the first two faults, and `memcheck` the third.
#[test]
#[ignore = "faults on purpose; run it alone, under compute-sanitizer"]
fn stray_and_uninitialised_reads() {
    let fixture = Fixture::new(DType::F32, Layout::Dense, Force::Nothing).expect("a CubeCL device");
    let on = fixture.launcher();
    let read = |what: &str, handle: &cubecl::server::Handle, len: usize| {
        announce(what);
        let x = TensorHandle::new_contiguous([len], handle.clone(), f32::elem_type_native());
        mish::forward(&on, x, 20.0).unwrap();
        // A sanitizer may end the kernel, which fails this.
        cubecl::future::block_on(fixture.client.sync()).ok();
    };
    let ones = |len| fixture.input(&Array::full(&[len], 1.0)).0.handle;

    // A pool would hand this memory back, already written.
    read("a sound read", &ones(128), 128);
    let unwritten = fixture.client.empty(512);
    let report = fixture.client.memory_report(MemoryScope::CurrentStream);
    let dedicated = &report.streams[0].pools.dedicated;
    assert!(dedicated.pages > 0, "set {FRESH_BUFFERS}");
    read("fault 1: 512 unwritten bytes", &unwritten, 128);
    read("fault 2: 16 bytes of a buffer's slack", &ones(100), 104);
    read("fault 3: 16 bytes past an allocation", &ones(128), 132);
}
