//! The enums of both crates, with every variant and every path that leads to them.

use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;

use burn_kindling::{
    Activation, BagMode, Bags, BinaryOp, Condition, IdsError, InstallError, Pooling, ScanOp,
    Segments, SegmentsError, nn,
};
use cubecl::ir::ElemType;
use kindling_kernels::ragged::{DeviceSegments, End};
use kindling_kernels::{KernelError, elementwise, embedding, norm, ragged, scan};

use super::{Saved, any};

variants! {
    Activation { Maxout { pieces: usize }, Mish }
    BagMode { Sum, Mean, Max }
    Bags<'static> { OfSize(usize), Ragged(&'static Segments) }
    BinaryOp {
        Add, Sub, Mul, Div, Pow, Atan2, ReverseSub, ReverseDiv, ReversePow, ReverseMod, Max, Min,
        AbsMax, AbsMin, Copy, SquaredDiff, SafeDiv, FloorDiv, TruncDiv, FloorMod, FMod, Remainder,
        Eq, Ne, Lt, Le, Gt, Ge, And, Or, Xor, Axpy { alpha: f64 }, Close { epsilon: f64 },
        RelativeError, RelativeErrorAbove { threshold: f64, min_abs: f64 }, PowDerivative,
        LogPoisson { full: bool }, SetIf(Condition), ReplaceIf(Condition), LeakyRelu, Elu, Clip,
    }
    Condition {
        Eq(f64), Ne(f64), Lt(f64), Le(f64), Gt(f64), Ge(f64),
        AbsEq(f64), AbsNe(f64), AbsLt(f64), AbsLe(f64), AbsGt(f64), AbsGe(f64),
        Within { value: f64, epsilon: f64 }, Outside { value: f64, epsilon: f64 }, Nan, Infinite,
    }
    Pooling { Sum, Mean, Max, Min }
    embedding::Bags { OfSize(usize), Ragged(DeviceSegments) }

    IdsError {
        OutOfRange { index: usize, id: i128, limit: usize },
        TooLarge { count: usize, limit: usize },
        Unreadable { cause: String },
    }
    InstallError { TooLate, NoFusion }
    KernelError {
        Unaddressable { elements: usize, runtime: &'static str },
        Type { argument: &'static str, found: ElemType, expected: String },
        Shape { argument: &'static str, found: Vec<usize>, expected: String },
        Argument(String),
    }
    SegmentsError {
        NegativeLength { index: usize, length: i64 },
        NoOffsets,
        FirstOffset { first: usize },
        FallingOffsets { index: usize, previous: usize, offset: usize },
        UnsortedIds { index: usize, previous: usize, id: usize },
        IdOutOfRange { index: usize, id: usize, segments: usize },
        TooLarge { count: u128, limit: usize },
        Unreadable { cause: String },
    }
}

items! {
    // A user may match these two with no wildcard, so they can gain no variant.
    |(ScanOp::Sum | ScanOp::Prod | ScanOp::Max | ScanOp::Min | ScanOp::LogSumExp)| () => fn(ScanOp);
    |(End::First | End::Last)| () => fn(End);

    // These paths all lead to the types above.
    |same| same => fn(Activation) -> nn::Activation;
    |same| same => fn(Activation) -> norm::Activation;
    |same| same => fn(BagMode) -> nn::BagMode;
    |same| same => fn(BagMode) -> embedding::BagMode;
    |same| same => fn(BinaryOp) -> elementwise::BinaryOp;
    |same| same => fn(Condition) -> elementwise::Condition;
    |same| same => fn(Pooling) -> nn::Pooling;
    |same| same => fn(Pooling) -> ragged::Pooling;
    |same| same => fn(ScanOp) -> scan::ScanOp;
}

implements! {
    [Copy + Debug + Eq + Hash + Saved] Activation, BagMode, Pooling, ScanOp;
    [Copy + Debug + Eq + Hash] End;
    [Copy + Debug + PartialEq + Saved] BinaryOp, Condition;
    [Copy + Debug + From<usize> + From<&'static Segments>] Bags<'static>;
    [Clone + Debug] embedding::Bags;
    [Clone + Eq + Error] IdsError, InstallError, KernelError, SegmentsError;
}
