//! The functions and structs at the root of `burn_kindling`.

use std::fmt::Debug;

use burn::tensor::{Bool, Device, Float, Int, Tensor};
use burn_kindling::*;

use super::Saved;

type Vector = Tensor<1>;
type Matrix = Tensor<2>;
type Ints = Tensor<2, Int>;
type NewSegments = Result<Segments, SegmentsError>;
type Size = [usize; 2];

items! {
    install => fn() -> Result<(), InstallError>;
    is_accelerated => fn(&Device) -> bool;
    kernel_launches => fn() -> u64;

    affine::<2> => fn(Matrix, f64, f64) -> Matrix;
    bias::<2, 1> => fn(Matrix, Vector, isize) -> Matrix;
    scale::<2, 1> => fn(Matrix, Vector, usize) -> Matrix;
    scale_bias::<2, 1> => fn(Matrix, Vector, Vector, i32) -> Matrix;
    pairwise::<2> => fn(Matrix, Matrix, BinaryOp) -> Matrix;
    pairwise_scalar::<2> => fn(Matrix, Matrix, BinaryOp, BinaryOp, f64) -> Matrix;
    maxout::<2> => fn(Matrix, usize) -> Matrix;
    maxout_with_indices::<2> => fn(Matrix, usize) -> (Matrix, Ints);
    mish::<2> => fn(Matrix) -> Matrix;
    mish_with_threshold::<2> => fn(Matrix, f64) -> Matrix;
    tall_linear::<3> => fn(Tensor<3>, Matrix) -> Tensor<3>;
    window_linear => fn(Matrix, Matrix, &Segments, usize) -> Matrix;

    activation_norm => fn(Matrix, Vector, Vector, Vector, Option<Matrix>, NormOptions) -> Matrix;
    NormOptions::new => fn(Activation) -> NormOptions;
    NormOptions::with_epsilon => fn(NormOptions, f64) -> NormOptions;
    NormOptions::with_dropout => fn(NormOptions, f64) -> NormOptions;
    Activation::pieces => fn(&Activation) -> usize;

    embedding_bag => fn(Matrix, &Ids, usize, BagMode) -> Matrix;
    embedding_bag => fn(Matrix, &Ids, &'static Segments, BagMode) -> Matrix;
    weighted_embedding_bag => fn(Matrix, &Ids, Vector, Bags<'static>, BagMode) -> Matrix;
    Ids::from_slice => fn(&[usize], usize, &Device) -> Result<Ids, IdsError>;
    Ids::from_tensor::<2> => fn(Ints, usize) -> Result<Ids, IdsError>;
    Ids::hashed => fn(Ints, usize, usize, u32) -> Ids;
    Ids::to_device => fn(&Ids, &Device) -> Ids;
    Ids::to_tensor => fn(&Ids) -> Tensor<1, Int>;
    Ids::device => fn(&Ids) -> Device;
    Ids::len => fn(&Ids) -> usize;
    Ids::is_empty => fn(&Ids) -> bool;
    Ids::limit => fn(&Ids) -> usize;

    im2col => fn(Tensor<4>, PatchOptions) -> Tensor<3>;
    col2im => fn(Tensor<3>, Size, PatchOptions) -> Tensor<4>;
    PatchOptions::new => fn(Size) -> PatchOptions;
    PatchOptions::with_stride => fn(PatchOptions, Size) -> PatchOptions;
    PatchOptions::with_dilation => fn(PatchOptions, Size) -> PatchOptions;
    PatchOptions::with_padding => fn(PatchOptions, Size) -> PatchOptions;
    PatchOptions::with_uneven_padding => fn(PatchOptions, Size, Size) -> PatchOptions;
    PatchOptions::with_same_padding => fn(PatchOptions) -> PatchOptions;
    PatchOptions::with_pad_value => fn(PatchOptions, f64) -> PatchOptions;
    PatchOptions::positions => fn(&PatchOptions, Size) -> Size;

    seq2col => fn(Matrix, &Segments, usize) -> Matrix;
    segment_sum => fn(Matrix, &Segments) -> Matrix;
    segment_mean => fn(Matrix, &Segments) -> Matrix;
    segment_max => fn(Matrix, &Segments) -> Matrix;
    segment_min => fn(Matrix, &Segments) -> Matrix;
    segment_max_with_indices => fn(Matrix, &Segments) -> (Matrix, Ints);
    segment_min_with_indices => fn(Matrix, &Segments) -> (Matrix, Ints);
    segment_broadcast => fn(Matrix, &Segments) -> Matrix;
    segment_first => fn(Matrix, &Segments) -> Matrix;
    segment_last => fn(Matrix, &Segments) -> Matrix;
    segment_softmax => fn(Matrix, &Segments) -> Matrix;
    pad => fn(Matrix, &Segments, PadOptions) -> Tensor<3>;
    unpad => fn(Tensor<3>, &Segments) -> Matrix;
    padding_mask => fn(&Segments, usize) -> Tensor<2, Bool>;
    PadOptions::new => fn() -> PadOptions;
    PadOptions::with_length => fn(PadOptions, usize) -> PadOptions;
    PadOptions::with_value => fn(PadOptions, f64) -> PadOptions;
    Segments::from_lengths => fn(&[usize], &Device) -> NewSegments;
    Segments::from_offsets => fn(&[usize], &Device) -> NewSegments;
    Segments::from_sorted_ids => fn(&[usize], usize, &Device) -> NewSegments;
    Segments::from_lengths_tensor => fn(Tensor<1, Int>) -> NewSegments;
    Segments::single => fn(usize, &Device) -> Segments;
    Segments::to_device => fn(&Segments, &Device) -> Segments;
    Segments::device => fn(&Segments) -> Device;
    Segments::len => fn(&Segments) -> usize;
    Segments::is_empty => fn(&Segments) -> bool;
    Segments::rows => fn(&Segments) -> usize;
    Segments::longest => fn(&Segments) -> usize;
    Segments::lengths => fn(&Segments) -> &[usize];

    scan::<2, Float> => fn(Matrix, ScanOp, ScanOptions) -> Matrix;
    scan::<2, Int> => fn(Ints, ScanOp, ScanOptions) -> Ints;
    cumsum::<2, Int> => fn(Ints, isize) -> Ints;
    cumprod::<2, Int> => fn(Ints, usize) -> Ints;
    cummax::<2, Int> => fn(Ints, i32) -> Ints;
    cummin::<2, Int> => fn(Ints, isize) -> Ints;
    logcumsumexp::<2> => fn(Matrix, isize) -> Matrix;
    linear_recurrence::<2> => fn(Matrix, Matrix, Option<Matrix>, ScanOptions) -> Matrix;
    gated_recurrence::<2> => fn(Matrix, Matrix, Option<Matrix>, ScanOptions) -> Matrix;
    ScanOptions::dim => fn(isize) -> ScanOptions;
    ScanOptions::dims => fn(Size) -> ScanOptions;
    ScanOptions::flat => fn() -> ScanOptions;
    ScanOptions::with_exclusive => fn(ScanOptions, bool) -> ScanOptions;
    ScanOptions::with_reverse => fn(ScanOptions, bool) -> ScanOptions;
    ScanOptions::with_segments => fn(ScanOptions, &Segments) -> ScanOptions;
}

implements! {
    [Clone + Debug] Ids;
    [Clone + Debug + PartialEq] Segments;
    [Clone + Debug + PartialEq + Saved] PatchOptions, ScanOptions;
    [Copy + Debug + PartialEq + Saved] NormOptions, PadOptions;
    [Default] PadOptions;
}
