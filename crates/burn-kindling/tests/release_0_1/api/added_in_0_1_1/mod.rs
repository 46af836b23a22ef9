//! What release 0.1.1 added to the two crates.

use burn::tensor::{Int, Tensor};

mod batches;
mod enums;
mod kernels;
mod layers;
mod ops;
mod training;

type Vector = Tensor<1>;
type Matrix = Tensor<2>;
type Heads = Tensor<3>;
type Indices = Tensor<1, Int>;
