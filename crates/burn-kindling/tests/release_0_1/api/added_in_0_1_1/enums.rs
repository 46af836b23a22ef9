//! The new enums, and the new variants of the old ones.

use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;

use burn::config::Config;
use burn_kindling::nn::MlpActivation;
use burn_kindling::*;

use crate::api::{Saved, any};

variants! {
    Activation {
        Gelu, GeluTanh, Swish, Dish, HardSwish, HardSwishMobilenet, ClippedLinear(ClippedLinear),
    }
    CaptureStatus { Pending, Captured, Uncaptured(String) }
    LossReduction { Mean, Sum, None }
    MatmulPrecision { Tf32, Exact }
    MlpActivation { Silu, Gelu, GeluTanh }

    GraphError {
        UnequalLengths { sources: usize, targets: usize },
        OutOfRange { edge: usize, end: &'static str, id: i128, nodes: usize },
        InGraph { graph: usize, cause: Box<GraphError> },
        DifferentDevices { sources: String, targets: String },
        TooLarge { edges: usize, nodes: usize, cause: String },
        Ids(IdsError),
        Segments(SegmentsError),
    }
    IdsError {
        OutOfMemory { count: usize, cause: String },
        TooMany { count: usize, capacity: usize },
        NoCapacity,
        NoRows { count: usize },
    }
    RefillError {
        TooManyRows { rows: usize, capacity: usize },
        Shape { found: Vec<usize>, buffer: Vec<usize> },
        Values(String),
        Segments(SegmentsError),
        Ids(IdsError),
    }
    SegmentsError {
        OutOfMemory { segments: usize, cause: String },
        TooManyRows { rows: u128, capacity: usize },
        TooManySegments { segments: usize, capacity: usize },
        NoCapacity,
        NoSegments { rows: usize },
        WrongTotal { total: u128, rows: usize },
        NegativeId { index: usize, id: i64 },
    }
}

implements! {
    [Clone + Debug + Display + Eq] CaptureStatus;
    [Copy + Debug + Default + Eq + Hash] LossReduction, MatmulPrecision;
    [Saved] LossReduction;
    [Config + Copy + Debug + Display + Eq] MlpActivation;
    [Clone + Eq + Error] GraphError;
    [Error + From<IdsError> + From<SegmentsError>] RefillError;
}
