//! The ops and their options.

use std::fmt::Debug;
use std::hash::Hash;

use burn::tensor::{Bool, DType, Float, Int, Tensor};
use burn_kindling::*;

use super::{Heads, Indices, Matrix, Vector};
use crate::api::Saved;

type Ints = Tensor<2, Int>;
type Pair = (Matrix, Matrix);

/// Each type has these methods, which take it and these arguments and give it back.
macro_rules! builders {
    ($($type:ty { $($method:ident($($argument:ty),*)),* $(,)? })*) => {
        items! { $($(<$type>::$method => fn($type, $($argument),*) -> $type;)*)* }
    };
}

items! {
    install_matmul => fn() -> Result<(), InstallError>;
    install_top_k => fn() -> Result<(), InstallError>;

    clipped_linear::<2> => fn(Matrix, ClippedLinear) -> Matrix;
    dish::<2> => fn(Matrix) -> Matrix;
    gelu::<2> => fn(Matrix) -> Matrix;
    gelu_tanh::<2> => fn(Matrix) -> Matrix;
    hard_swish::<2> => fn(Matrix) -> Matrix;
    hard_swish_mobilenet::<2> => fn(Matrix) -> Matrix;
    swish::<2> => fn(Matrix) -> Matrix;
    ClippedLinear::new => fn(f64, f64) -> ClippedLinear;

    embedding_bag_with => fn(Matrix, &Ids, Bags<'static>, BagOptions) -> Matrix;
    BagOptions::new => fn(BagMode) -> BagOptions;

    aggregate => fn(Matrix, &Graph, Pooling) -> Matrix;
    weighted_aggregate => fn(Heads, Matrix, &Graph) -> Heads;
    edge_dot => fn(Heads, Heads, &Graph) -> Matrix;
    edge_softmax => fn(Matrix, &Graph) -> Matrix;
    scatter_pool => fn(Matrix, &Ids, Pooling) -> Matrix;

    linear::<3> => fn(Tensor<3>, Matrix, Option<Vector>) -> Tensor<3>;
    segment_linear => fn(Matrix, Tensor<3>, &Segments) -> Matrix;
    window_maxout => fn(Matrix, Matrix, Option<Vector>, &Segments, usize, usize) -> Matrix;
    matmul_precision => fn() -> MatmulPrecision;
    set_matmul_precision => fn(MatmulPrecision);

    im2col1d => fn(Tensor<3>, PatchOptions<1>) -> Tensor<3>;
    im2col3d => fn(Tensor<5>, PatchOptions<3>) -> Tensor<3>;
    col2im1d => fn(Tensor<3>, [usize; 1], PatchOptions<1>) -> Tensor<3>;
    col2im3d => fn(Tensor<3>, [usize; 3], PatchOptions<3>) -> Tensor<5>;

    seq2col_with_reach => fn(Matrix, &Segments, usize, usize) -> Matrix;
    segment_log_softmax => fn(Matrix, &Segments) -> Matrix;
    segment_logsumexp => fn(Matrix, &Segments) -> Matrix;
    unpad_truncated => fn(Tensor<3>, &Segments) -> Matrix;
    padding_mask_truncated => fn(&Segments, usize) -> Tensor<2, Bool>;

    causal_conv1d => fn(CausalConvInput, &Segments) -> (Matrix, Tensor<3>);
    selective_scan => fn(SelectiveInput, &Segments) -> (Matrix, Tensor<3>);
    ssd => fn(SsdInput, &Segments) -> (Heads, Tensor<4>);
    gated_delta_rule => fn(DeltaInput, &Segments) -> (Heads, Tensor<4>);
    CausalConvInput::new => fn(Matrix, Matrix) -> CausalConvInput;
    SelectiveInput::new => fn(Matrix, Matrix, Matrix, Matrix, Matrix) -> SelectiveInput;
    SsdInput::new => fn(Heads, Matrix, Vector, Heads, Heads) -> SsdInput;
    DeltaInput::new => fn(Heads, Heads, Heads, Matrix, Matrix) -> DeltaInput;

    linear_recurrence_with_state::<2> => fn(Matrix, Matrix, Option<Matrix>, ScanOptions) -> Pair;
    gated_recurrence_with_state::<2> => fn(Matrix, Matrix, Option<Matrix>, ScanOptions) -> Pair;
    scan_with::<2, 3> => fn([Matrix; 3], &CustomScanOp<3>, ScanOptions) -> [Matrix; 3];

    sort::<2, Float> => fn(Matrix, SortOptions) -> (Matrix, Ints);
    top_k::<2, Int> => fn(Ints, usize, isize) -> (Ints, Ints);
    SortOptions::dim => fn(isize) -> SortOptions;

    attention => fn(Heads, Heads, Heads, &Segments, AttentionOptions) -> Heads;
    cross_attention => fn(Heads, Heads, Heads, &Segments, &Segments, AttentionOptions) -> Heads;
    rms_norm::<2> => fn(Matrix, Vector, f64) -> Matrix;
    layer_norm::<2> => fn(Matrix, Vector, Option<Vector>, f64) -> Matrix;
    add_rms_norm::<2> => fn(Matrix, Matrix, Vector, f64) -> Pair;
    add_layer_norm::<2> => fn(Matrix, Matrix, Vector, Option<Vector>, f64) -> Pair;
    rotary => fn(Heads, &Segments, RotaryOptions) -> Heads;
    rotary_at => fn(Heads, Indices, RotaryOptions) -> Heads;
    swiglu::<2> => fn(Matrix, Matrix) -> Matrix;
    geglu::<2> => fn(Matrix, Matrix) -> Matrix;
    geglu_tanh::<2> => fn(Matrix, Matrix) -> Matrix;
    cross_entropy => fn(Matrix, Indices, LossOptions) -> Vector;
    linear_cross_entropy => fn(Matrix, Matrix, Indices, LossOptions) -> Vector;
    AttentionOptions::new => fn() -> AttentionOptions;
    LossOptions::new => fn() -> LossOptions;
    LossOptions::smoothing => fn(&LossOptions) -> f64;
    LossOptions::reduction => fn(&LossOptions) -> LossReduction;
    RotaryOptions::new => fn(f64) -> RotaryOptions;
    RotaryOptions::from_frequencies => fn(Vector) -> RotaryOptions;
}

builders! {
    AttentionOptions {
        with_causal(bool), with_window(usize, usize), with_scale(f64), with_softcap(f64),
        with_dropout(f64),
    }
    BagOptions { with_weights(Vector), with_padding_id(usize), with_dtype(DType) }
    CausalConvInput { with_bias(Vector), with_silu(bool), with_initial(Tensor<3>) }
    ClippedLinear { with_slope(f64), with_offset(f64) }
    DeltaInput { with_scale(f64), with_l2_norm(bool), with_initial(Tensor<4>) }
    LossOptions { with_smoothing(f64), with_reduction(LossReduction) }
    PadOptions { with_truncation(bool) }
    PatchOptions<3> { with_padding_sides([[usize; 2]; 3]) }
    RotaryOptions { with_interleaved(bool), with_dims(usize) }
    SelectiveInput {
        with_skip(Vector), with_gate(Matrix), with_delta_bias(Vector), with_softplus(bool),
        with_initial(Tensor<3>),
    }
    SortOptions { with_descending(bool), with_segments(&Segments) }
    SsdInput {
        with_skip(Vector), with_delta_bias(Vector), with_softplus(bool), with_initial(Tensor<4>),
    }
}

// An operator of the user's own may be written with all of these.
const _: fn() -> CustomScanOp<1> = || {
    CustomScanOp::new([0.0], |[a], [b]| {
        let terms: Term = -(a + b) * (a - b) / b;
        let on_the_right = ((terms + 1.0) * 2.0 - 1.0) / 2.0;
        let on_the_left = 2.0 / (1.0 - 2.0 * (1.0 + on_the_right));
        let functions = on_the_left.exp().ln().sqrt().abs().max(a).min(b);
        [a.equal(b).select(a.greater(b), functions)]
    })
    .with_derivative(|[a], [_], [grad]| ([grad], [a.constant(0.0)]))
};

fields! { ClippedLinear { slope: f64, offset: f64, min: f64, max: f64 } }

implements! {
    [Clone + Debug] BagOptions, CausalConvInput, DeltaInput, RotaryOptions, SelectiveInput, SsdInput;
    [Clone + Debug + PartialEq] CustomScanOp<2>, SortOptions;
    [Copy + Debug + Default + PartialEq + Saved] AttentionOptions, LossOptions;
    [Copy + Debug + Eq + Hash + Saved] ClippedLinear;
}
