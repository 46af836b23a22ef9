//! The NVIDIA instructions that CubeCL lacks, or has under only one of its two CUDA compilers.
//!
//! Each is one line of PTX on [`op`], the only module that rests on those compilers' internals.
//! Shared memory is addressed in bytes, by a `u32`.

// An intrinsic's arguments are used only where it expands.
#![allow(unused_variables)]

mod moves;
#[cfg_attr(not(feature = "cuda"), path = "absent.rs")]
mod op;
mod products;
pub mod residency;
pub mod special;

use cubecl::prelude::*;

pub(super) use moves::*;
pub(super) use products::*;

/// Defines a `#[cube]` function that emits an instruction, in which `$0` is the first argument.
macro_rules! instruction {
    ($(#[$doc:meta])* $name:ident($($argument:ident: $ty:ident),*) = $text:expr) => {
        $(#[$doc])*
        pub fn $name($($argument: $ty),*) {}

        pub mod $name {
            use super::*;

            pub fn expand(scope: &Scope, $($argument: NativeExpand<$ty>),*) {
                op::emit(scope, $text, &[], &[$($argument.read_value(scope)),*]);
            }
        }
    };
}

instruction!(fence_async_proxy() = "fence.proxy.async.shared::cta;");
instruction!(
    /// A barrier of the cube's first `count` units. Barrier 0 is `sync_cube`'s.
    sync_units(count: u32) = "bar.sync 1, $0;"
);
instruction!(
    /// Waits at a barrier that one other warpgroup arrives at.
    sync_pair(barrier: u32) = "bar.sync $0, 256;"
);
instruction!(arrive_at_pair(barrier: u32) = "bar.arrive $0, 256;");
instruction!(barrier_init(barrier: u32, count: u32) = "mbarrier.init.shared.b64 [$0], $1;");
instruction!(barrier_arrive(barrier: u32) = "mbarrier.arrive.shared.b64 _, [$0];");
instruction!(
    /// Holds the barrier open until bulk loads have brought `bytes` more.
    barrier_expect(barrier: u32, bytes: u32) = "mbarrier.expect_tx.relaxed.cta.shared.b64 [$0], $1;"
);
instruction!(
    /// Holds the barrier open until this unit's asynchronous copies so far have landed.
    barrier_track_async_copies(barrier: u32) = "cp.async.mbarrier.arrive.shared.b64 [$0];"
);
instruction!(
    /// A barrier of the `count` menders.
    sync_menders(count: u32) = "bar.sync 2, $0;"
);
instruction!(wait_for_async_copies() = "cp.async.wait_all;");
instruction!(
    bulk_load(to: u32, map: u64, at: u32, line: u32, batch: u32, barrier: u32) =
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes \
         [$0], [$1, {$2, $3, $4}], [$5];"
);
instruction!(wait_for_bulk_stores() = "cp.async.bulk.wait_group 0;");
instruction!(
    store_chunk(to: u32, a: u32, b: u32, c: u32, d: u32) =
        "st.shared.v4.b32 [$0], {$1, $2, $3, $4};"
);
instruction!(wgmma_commit() = "wgmma.commit_group.sync.aligned;");

/// About 20 seconds. A wait that long is a fault, and must end the kernel rather than hang the card.
const LONGEST_WAIT_CLOCKS: u64 = 1 << 35;

/// Waits for the barrier's phase of this `parity` to end. Only Hopper's test `suspends` the warp.
#[cube]
pub fn barrier_wait(barrier: u32, parity: u32, #[comptime] suspends: bool) {
    intrinsic!(|scope| {
        let (test, pause) = match suspends {
            true => ("try_wait", ""),
            false => ("test_wait", "nanosleep.u32 32;"),
        };
        let test = format!("mbarrier.{test}.parity.shared.b64 p, [$0], $1; @p bra DONE;");
        let text = format!(
            "{{ .reg .pred p; .reg .u64 start, waited; {test} mov.u64 start, %clock64; \
             AGAIN: {pause} {test} mov.u64 waited, %clock64; sub.u64 waited, waited, start; \
             setp.lt.u64 p, waited, {LONGEST_WAIT_CLOCKS}; @p bra AGAIN; trap; DONE: }}"
        );
        let inputs = [barrier, parity].map(|input| input.read_value(scope));
        op::emit(scope, &text, &[], &inputs);
    })
}

/// Starts copying the first `bytes` of chunk `index`, and fills the rest of its 16 with zeros.
#[cube]
pub fn copy_async<T: CubePrimitive>(to: u32, chunks: &[T], index: usize, bytes: u32) {
    intrinsic!(|scope| {
        let from = chunks.__expand_index_method(scope, index).value(scope);
        let inputs = [to.read_value(scope), from, bytes.read_value(scope)];
        op::emit(
            scope,
            "cp.async.cg.shared.global [$0], [$1], 16, $2;",
            &[],
            &inputs,
        );
    })
}

/// Starts storing a box, or adding it to what is there, as a group of its own.
#[cube]
pub fn bulk_store(from: u32, map: u64, at: u32, line: u32, batch: u32, #[comptime] adds: bool) {
    intrinsic!(|scope| {
        let copy = match adds {
            true => "cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group",
            false => "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group",
        };
        let [from, at, line, batch] = [from, at, line, batch].map(|input| input.read_value(scope));
        let inputs = [from, map.read_value(scope), at, line, batch];
        op::emit(
            scope,
            &format!("{copy} [$1, {{$2, $3, $4}}], [$0];"),
            &[],
            &inputs,
        );
        op::emit(scope, "cp.async.bulk.commit_group;", &[], &[]);
    })
}

/// Waits until all but this unit's last `pending` bulk stores have read their shared memory.
#[cube]
pub fn wait_for_bulk_reads(#[comptime] pending: usize) {
    intrinsic!(|scope| {
        op::emit(
            scope,
            &format!("cp.async.bulk.wait_group.read {pending};"),
            &[],
            &[],
        );
    })
}

/// Changes the registers of this warpgroup's units to `count`. `direction` is `inc` or `dec`.
#[cube]
pub fn set_registers(#[comptime] direction: &str, #[comptime] count: usize) {
    intrinsic!(|scope| {
        let text = format!("setmaxnreg.{direction}.sync.aligned.u32 {count};");
        op::emit(scope, &text, &[], &[]);
    })
}

/// Lets the kernel have all of a multiprocessor's registers, as [`set_registers`] requires.
#[cube]
pub fn one_cube_per_multiprocessor() {
    intrinsic!(|scope| op::set_kernel_attribute(scope, "nvvm.minctasm", "1"))
}

/// `word`, of which the compiler then knows nothing.
#[cube]
pub fn opaque(word: u32) -> u32 {
    intrinsic!(|scope| op::emit(scope, "", &[word.read_value(scope)], &[])[0].into())
}

/// Rounds the bits of an f32.
#[cube]
pub fn round_to_tf32(bits: u32) -> u32 {
    intrinsic!(|scope| {
        op::emit_pure(
            scope,
            "cvt.rna.tf32.f32 $0, $0;",
            bits.read_value(scope),
            &[],
        )
        .into()
    })
}

#[cube]
pub fn shared_address<T: CubePrimitive>(shared: &[T]) -> u32 {
    intrinsic!(|scope| {
        let first = shared.__expand_index_method(scope, 0usize.into_expand(scope));
        let text = "{ .reg .u64 a; cvta.to.shared.u64 a, $1; cvt.u32.u64 $0, a; }";
        op::emit_pure(scope, text, unset(scope), &[first.value(scope)]).into()
    })
}

#[cube]
pub fn map_address<E: CubePrimitive>(map: &TensorMap<E, Tiled>) -> u64 {
    intrinsic!(|scope| op::map_address(scope, map.value(scope)).into())
}

/// The old value of a word that an instruction only writes.
fn unset(scope: &Scope) -> cubecl::ir::prelude::Value {
    0u32.into_expand(scope).read_value(scope)
}
