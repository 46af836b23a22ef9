//! What NVIDIA's tiles compile to. This needs no GPU, and so guards against a change in the
//! compilers' internals wherever the tests run.

use std::sync::Arc;

use cubecl::__private::Runtime;
use cubecl::cuda::compiler::CudaBackend;
use cubecl::cuda::{CudaCompilationOptions, CudaCompiler, CudaRepresentation, CudaRuntime};
use cubecl::ir::nvidia::SmArch;
use cubecl::ir::{DeviceIdentity, FloatKind, HardwareProperties, MemoryDeviceProperties};
use cubecl::server::Handle;
use cubecl::{Compiler, prelude::*, profile::TimingMethod};
use cubecl_common::device::{DeviceId, ServiceId};
use cubecl_environment::stream::StreamId;
use cubecl_llvm::nvptx::ptx_version::PtxVersion;

use super::*;
use crate::launch::{TensorHandle, TileKind};
use crate::primitives::operator::Max;
use crate::primitives::types::{Acc, Stored, Width};

const ROWS: usize = 128;
const SIDE: usize = 64;

/// Uses each part of the interface once, in the order that attention does.
#[cube(launch, create_dummy_kernel, explicit_define)]
fn probe<E: Float, A: Float, V: Size>(
    left: &TileSource,
    right: &TileSource,
    out: &mut TileTarget<Stored>,
    #[comptime] tiles: Tiles,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(V)] _width: usize,
) {
    let shape = comptime!(AccumulatorShape::new(tiles, ROWS, SIDE));
    let (lefts, rights) = (left.stages(1usize), right.stages(1usize));
    let (ring, mut staging) = (Ring::new(tiles, 1usize), out.staging());
    let block = Block::new(0usize, 0usize, 0usize, out.rows());
    in_roles(tiles, |role| {
        let slot = ring.slot(0u32);
        if comptime!(role.loads) {
            slot.acquire();
            left.load(&lefts, &slot, &block);
            right.load(&rights, &slot, &block);
            slot.commit();
        }
        if comptime!(role.multiplies) {
            slot.wait();
            let mut sums = Accumulator::new(shape);
            sums.assign_product(&lefts, &rights.transposed());
            sums.wait(0usize);
            let mut maxima = Array::<Acc>::new(comptime!(shape.own_rows()));
            maxima[0] = sums.get(0usize, 0usize);
            RowReduce::new(shape).reduce::<Max>(&mut maxima);
            sums.set(0usize, 0usize, exp2(maxima[0], tiles));
            let mut factor = RegisterTile::new(shape);
            factor.assign(&sums);
            sums.add_register_product(&mut factor, &rights);
            sums.wait(0usize);
            slot.release();
            out.store(&mut staging, &sums, &block);
        }
    });
}

fn card() -> Arc<DeviceProperties> {
    let hardware = HardwareProperties {
        load_width: 128,
        vector_register_count: None,
        plane_size_min: 32,
        plane_size_max: 32,
        max_bindings: 32,
        max_shared_memory_size: 227 << 10,
        max_cube_count: (u32::MAX, 65535, 65535),
        max_units_per_cube: 1024,
        max_cube_dim: (1024, 1024, 64),
        num_streaming_multiprocessors: Some(132),
        num_tensor_cores: Some(4),
        min_tensor_cores_dim: Some(8),
        num_cpu_cores: None,
        last_level_cache_size: None,
        max_vector_size: VectorSize::MAX,
        cube_mma_reserved_shared_memory: 0,
    };
    let identity = DeviceIdentity {
        name: "none".into(),
        fingerprint: "none".into(),
        physical: None,
    };
    let (features, memory) = (
        Default::default(),
        MemoryDeviceProperties::new(u64::MAX, 512),
    );
    Arc::new(DeviceProperties::new(
        features,
        memory,
        hardware,
        TimingMethod::Device,
        identity,
    ))
}

/// The PTX that LLVM makes of [`probe`], or the C++ that NVRTC would be given.
fn compiled(kind: TileKind, dtype: FloatKind, backend: CudaBackend) -> String {
    let dtype = ElemType::from(dtype);
    let nowhere = ServiceId::of::<()>(DeviceId::new(0, 0));
    let handle = Handle::new(
        nowhere,
        StreamId::current(),
        (ROWS * SIDE * dtype.size()) as u64,
    );
    let tensor = TensorHandle::new_contiguous([ROWS, SIDE], handle, dtype);
    let (tiles, matrices) = (
        Tiles::nvidia(kind, dtype, 16 / dtype.size()),
        Matrices::of(&tensor),
    );
    let [left, right] =
        [ROWS, SIDE].map(|rows| TileReader::new(tiles, matrices, [rows, SIDE], Access::Tiled));
    let tiles = tiles.loading_in_bulk(left.is_all_in_bulk());
    let shape = AccumulatorShape::new(tiles, ROWS, SIDE);
    let kernel = probe::create_dummy_kernel::<Stored, Acc, Width>(
        card(),
        CudaRuntime::target_properties().into(),
        CubeCount::new_single(),
        CubeDim::new_1d(tiles.cube_units() as u32),
        left.arg(),
        right.arg(),
        TileWriter::new(matrices, shape, Access::Tiled, Write::Assign).arg(),
        tiles,
        [dtype, FloatKind::F32.into()],
        tiles.width,
    );

    let mut options = CudaCompilationOptions::default();
    let architecture = if kind == TileKind::Wgmma { 90 } else { 80 };
    options.arch = Some(SmArch::new(architecture, true));
    options.ptx_version = PtxVersion::for_driver(13000);
    options.cpp.supports_features.grid_constants = true;
    match CudaCompiler::new(backend)
        .compile(kernel.define(), &options)
        .unwrap()
    {
        CudaRepresentation::Llvm(module) => {
            module.ptx.iter().map(|&byte| byte as u8 as char).collect()
        }
        source => source.to_string(),
    }
}

/// Checks that both compilers keep each instruction, so many times.
#[track_caller]
fn assert_has(kind: TileKind, dtype: FloatKind, instructions: &[(&str, usize)]) {
    for backend in [CudaBackend::Llvm, CudaBackend::Cpp] {
        let code = compiled(kind, dtype, backend);
        for &(instruction, count) in instructions {
            assert_eq!(
                code.matches(instruction).count(),
                count,
                "{instruction}, {backend:?}"
            );
        }
        assert!(!code.contains(".local"), "an array has left the registers");
    }
}

#[test]
fn hopper_copies_in_bulk_and_multiplies_halves_by_wgmma() {
    let instructions = [
        ("cp.async.bulk.tensor.3d.shared", 2),
        ("cp.async.bulk.tensor.3d.global", 1),
        ("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16", 8),
        ("ex2.approx.ftz.f32", 1),
        ("setmaxnreg", 2),
        ("stmatrix.sync.aligned.m8n8.x4.shared", 4),
        ("ldmatrix", 0),
        ("cp.async.cg", 0),
    ];
    assert_has(TileKind::Wgmma, FloatKind::BF16, &instructions);
}

#[test]
fn tf32_whose_depth_is_not_contiguous_takes_mma() {
    let instructions = [
        ("wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32", 8),
        ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 64),
    ];
    assert_has(TileKind::Wgmma, FloatKind::F32, &instructions);
}

#[test]
fn ampere_gets_none_of_hoppers_instructions() {
    let instructions = [
        ("cp.async.cg.shared.global", 12),
        ("ldmatrix.sync.aligned.m8n8.x4.shared", 20),
        ("ldmatrix.sync.aligned.m8n8.x4.trans.shared", 16),
        ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 64),
        ("wgmma", 0),
        ("bulk", 0),
        ("try_wait", 0),
        ("fence.proxy", 0),
        ("setmaxnreg", 0),
    ];
    assert_has(TileKind::Mma, FloatKind::F16, &instructions);
}

#[test]
fn llvm_takes_tensor_maps_by_value_and_lets_registers_move() {
    let ptx = compiled(TileKind::Wgmma, FloatKind::F16, CudaBackend::Llvm);
    let maps = ptx
        .lines()
        .filter(|line| line.contains(".param .align 128") && line.contains("[128]"));
    assert_eq!(maps.count(), 3);
    assert!(ptx.contains(".target sm_90a") && ptx.contains(".minnctapersm 1"));
}
