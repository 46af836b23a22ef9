//! Recurrences with a state, on packed sequences: the causal convolution, Mamba's selective scan,
//! Mamba-2's SSD and the gated delta rule.
//!
//! Each op returns its result and every segment's final state, and `with_initial` starts each
//! segment from such a state instead of from zeros. An empty segment hands its initial state on. So
//! a sequence that is run in pieces, down to one row at a time, gives what it gives whole, and
//! gradients flow from piece to piece. [`Mamba`](crate::nn::Mamba), [`Mamba2`](crate::nn::Mamba2) and
//! [`GatedDeltaNet`](crate::nn::GatedDeltaNet) are layers built from these ops.
//!
//! Beside f16 or bf16 rows, the final states are f32. The parameters and the initial states may
//! then be f32 or have the rows' type, and each gets a gradient of its own type.
//!
//! # Examples
//!
//! This sums each row with the two before it, first over a whole sequence and then in two pieces.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::{CausalConvInput, Segments, causal_conv1d};
//!
//! let device = Device::flex();
//! let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0], [4.0]], &device);
//! let input = |rows| CausalConvInput::new(rows, Tensor::ones([1, 3], &device));
//!
//! let (whole, _) = causal_conv1d(input(x.clone()), &Segments::single(4, &device));
//! assert_eq!(whole.into_data().try_to_vec::<f32>()?, [1.0, 3.0, 6.0, 9.0]);
//!
//! let piece = Segments::single(2, &device);
//! let (_, state) = causal_conv1d(input(x.clone().narrow(0, 0, 2)), &piece);
//! let (rest, _) = causal_conv1d(input(x.narrow(0, 2, 2)).with_initial(state), &piece);
//! assert_eq!(rest.into_data().try_to_vec::<f32>()?, [6.0, 9.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use crate::recurrent::{
    CausalConvInput, DeltaInput, SelectiveInput, SsdInput, causal_conv1d, gated_delta_rule,
    selective_scan, ssd,
};
