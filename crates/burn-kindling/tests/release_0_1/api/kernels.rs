//! The functions and structs of `kindling_kernels`. Its `Operator` trait is held to its items by
//! an implementation in `kernel_examples`.

use std::fmt::Debug;
use std::hash::Hash;

use cubecl::ir::ElemType;
use cubecl::prelude::{Client, Const, Vector};
use kindling_kernels::adamw::{self, Step};
use kindling_kernels::elementwise::{self, BinaryOp, Formula};
use kindling_kernels::embedding::{self, BagMode, Bags, Hashing, Lookups, PooledGrad};
use kindling_kernels::norm::{self, Activation, NormGrads, NormInputs, NormSpec, Picks};
use kindling_kernels::patches::{self, Geometry, Window};
use kindling_kernels::ragged::{self, DeviceSegments, End, Pooling, SegmentCounts, SegmentTable};
use kindling_kernels::scan::{self, Acc, RecurrenceGrads, ScanOp, ScanSpec, State};
use kindling_kernels::{KernelError, Launcher, TensorHandle as Handle, launches, maxout, mish};

type Checked<T> = Result<T, KernelError>;

/// Each function takes a launcher and then these arguments, and may refuse them.
macro_rules! kernels {
    ($($($name:ident)::+ ($($argument:ty),*) -> $result:ty;)*) => {
        items! { $($($name)::+ => fn(&Launcher, $($argument),*) -> Checked<$result>;)* }
    };
}

kernels! {
    adamw::step(Handle, &Handle, [Option<&Handle>; 2], &Step) -> [Handle; 3];

    elementwise::forward(&Formula, Handle, Option<&Handle>, Option<&Handle>) -> Handle;
    elementwise::backward(&Formula, [Option<&Handle>; 2], [Option<&[usize]>; 3], Handle)
        -> [Option<Handle>; 3];

    embedding::embedding_bag(&Handle, &Lookups, BagMode) -> Handle;
    embedding::embedding_bag_with_indices(&Handle, &Lookups, ElemType) -> (Handle, Handle);
    embedding::table_gradient(&PooledGrad, &Lookups, usize) -> Handle;
    embedding::weights_gradient(&PooledGrad, &Lookups, &Handle) -> Handle;
    embedding::hash_ids(&Handle, Hashing) -> Handle;

    maxout::forward(&Handle, usize) -> Handle;
    maxout::forward_with_indices(&Handle, usize, ElemType) -> (Handle, Handle);
    maxout::backward(&Handle, &Handle, usize) -> Handle;
    mish::forward(Handle, f64) -> Handle;
    mish::backward(&Handle, Handle, f64) -> Handle;

    norm::forward(&Handle, NormInputs, &Handle, Option<&Handle>, &NormSpec) -> Handle;
    norm::forward_with_picks(&Handle, NormInputs, &Handle, Option<&Handle>, &NormSpec, ElemType)
        -> (Handle, Picks);
    norm::backward(&Handle, Option<&Handle>, NormInputs, &Handle, &NormSpec, [bool; 2])
        -> NormGrads;

    patches::im2col(&Handle, &Geometry, f64) -> Handle;
    patches::col2im(&Handle, &Geometry) -> Handle;

    ragged::broadcast(&Handle, &DeviceSegments) -> Handle;
    ragged::end_rows(&Handle, &DeviceSegments, End) -> Handle;
    ragged::end_rows_backward(&Handle, &DeviceSegments, End) -> Handle;
    ragged::pad(&Handle, &DeviceSegments, usize, f64) -> Handle;
    ragged::unpad(&Handle, &DeviceSegments) -> Handle;
    ragged::padding_mask(&DeviceSegments, usize, ElemType) -> Handle;
    ragged::pool(&Handle, &DeviceSegments, Pooling) -> Handle;
    ragged::pool_with_indices(&Handle, &DeviceSegments, Pooling, ElemType) -> (Handle, Handle);
    ragged::pool_backward(&Handle, Option<&Handle>, &DeviceSegments, Pooling) -> Handle;
    ragged::seq2col(&Handle, &DeviceSegments, usize) -> Handle;
    ragged::seq2col_backward(&Handle, &DeviceSegments, usize) -> Handle;
    ragged::softmax(&Handle, &DeviceSegments) -> Handle;
    ragged::softmax_backward(&Handle, &Handle, &DeviceSegments) -> Handle;

    scan::scan(Handle, ScanOp, &ScanSpec) -> Handle;
    scan::scan_backward(Option<&Handle>, Handle, ScanOp, &ScanSpec) -> Handle;
    scan::linear_recurrence(&Handle, Handle, Option<&Handle>, &ScanSpec) -> Handle;
    scan::gated_recurrence(&Handle, Handle, Option<&Handle>, &ScanSpec) -> Handle;
    scan::linear_recurrence_backward(&Handle, Option<&Handle>, Option<&Handle>, Handle, &ScanSpec)
        -> RecurrenceGrads;
    scan::gated_recurrence_backward(
        &Handle, Option<(&Handle, &Handle)>, Option<&Handle>, Handle, &ScanSpec
    ) -> RecurrenceGrads;
}

items! {
    launches => fn() -> u64;
    Launcher::new => fn(&'static Client) -> Launcher<'static>;
    Launcher::check_addressable => fn(&Launcher<'static>, usize) -> Checked<()>;
    |same| same => fn(Handle) -> cubecl::std::tensor::TensorHandle;

    Formula::new => fn(BinaryOp) -> Formula;
    Formula::output_shape => fn(&Formula, &[usize], Option<&[usize]>) -> Checked<Vec<usize>>;
    Formula::backward_reads => fn(&Formula, [bool; 2]) -> [bool; 2];
    Formula::check_supported => fn(&Formula, &Launcher, ElemType) -> Checked<()>;

    embedding::LIMIT => usize;
    mish::SATURATION => f64;
    maxout::output_shape => fn(&[usize], usize) -> Checked<Vec<usize>>;
    maxout::input_shape => fn(&[usize], usize) -> Checked<Vec<usize>>;
    NormSpec::new => fn(Activation) -> NormSpec;
    NormSpec::output_shape => fn(&NormSpec, &[usize]) -> Checked<[usize; 2]>;

    Window::with_same_padding => fn(Window, usize) -> Window;
    Geometry::new => fn([usize; 2], [Window; 2]) -> Checked<Geometry>;
    Geometry::size => fn(&Geometry) -> [usize; 2];
    Geometry::windows => fn(&Geometry) -> [Window; 2];
    Geometry::positions => fn(&Geometry) -> [usize; 2];
    Geometry::columns_shape => fn(&Geometry, &[usize]) -> Checked<[usize; 3]>;
    Geometry::images_shape => fn(&Geometry, &[usize]) -> Checked<[usize; 4]>;

    ragged::padded_shape => fn(&SegmentCounts, usize, usize) -> Checked<[usize; 3]>;
    ragged::unpadded_shape => fn(&[usize], &SegmentCounts) -> Checked<[usize; 2]>;
    ragged::seq2col_shape => fn(&[usize], &SegmentCounts, usize) -> Checked<[usize; 2]>;
    SegmentCounts::rows => fn(&SegmentCounts) -> usize;
    SegmentCounts::segments => fn(&SegmentCounts) -> usize;
    SegmentCounts::longest => fn(&SegmentCounts) -> usize;
    SegmentTable::LIMIT => usize;
    SegmentTable::new => fn(&[usize]) -> Option<SegmentTable>;
    SegmentTable::counts => fn(&SegmentTable) -> SegmentCounts;
    SegmentTable::upload => fn(&SegmentTable, &Client) -> DeviceSegments;

    ScanSpec::new => fn(&'static [usize]) -> ScanSpec<'static>;
    scan::initial_shape => fn(&[usize], &[usize], Option<SegmentCounts>) -> Checked<Vec<usize>>;
    scan::infinity::<f32> => fn() -> f32;
    |same| same => fn(State<Const<2>>) -> Vector<Acc, Const<2>>;
}

literals! {
    Hashing { hashes: usize, seed: u32, limit: usize }
    Lookups { ids: Handle, bags: Bags, weights: Option<Handle> }
    NormInputs { bias: &Handle, gamma: &Handle, seed: Option<&Handle> }
    PooledGrad { grad: Handle, mode: BagMode, winners: Option<Handle> }
    Step { rate: f64, weight_decay: f64, betas: [f64; 2], epsilon: f64, number: usize }
    Window { kernel: usize, stride: usize, dilation: usize, padding: [usize; 2] }
}

fields! {
    Formula { op: BinaryOp, then: Option<(BinaryOp, f64)>, constant: f64, dim: usize }
    NormGrads { x: Option<Handle>, parameters: Option<[Handle; 3]> }
    NormSpec { activation: Activation, epsilon: f64, dropout: f64 }
    Picks { values: Handle, pieces: Handle }
    RecurrenceGrads { gates: Option<Handle>, inputs: Handle, initial: Option<Handle> }
    ScanSpec { dims: &[usize], exclusive: bool, reverse: bool, segments: Option<&DeviceSegments> }
}

implements! {
    [Debug] NormGrads, Picks, RecurrenceGrads;
    [Clone] Launcher<'static>;
    [Clone + Debug] DeviceSegments, Lookups, PooledGrad, SegmentTable;
    [Copy + Debug] NormInputs<'static>, ScanSpec<'static>;
    [Copy + Debug + PartialEq] Formula, NormSpec, Step;
    [Copy + Debug + Eq] Geometry, Hashing, SegmentCounts;
    [Copy + Debug + Eq + Hash] Window;
}
