//! Scans of integers, which have no gradient.

use burn::tensor::{DType, Element, Int, Tensor, TensorData};
use kindling_kernels::scan::ScanOp;
use num_traits::{PrimInt, WrappingAdd, WrappingMul};

use super::{Sequences, Way};

pub(in crate::scan) fn int_scan<const D: usize>(
    x: Tensor<D, Int>,
    op: ScanOp,
    sequences: Sequences,
) -> Tensor<D, Int> {
    if x.shape().num_elements() == 0 {
        return x;
    }
    let (device, dtype) = (x.device(), x.dtype());
    let scan = match dtype {
        DType::I8 => in_place::<i8>,
        DType::I16 => in_place::<i16>,
        DType::I32 => in_place::<i32>,
        DType::I64 => in_place::<i64>,
        DType::U8 => in_place::<u8>,
        DType::U16 => in_place::<u16>,
        DType::U32 => in_place::<u32>,
        DType::U64 => in_place::<u64>,
        _ => unreachable!("an `Int` tensor holds integers"),
    };
    let mut data = sequences.arrange(x).into_data();
    scan(&mut data, op, &sequences);
    sequences.restore(Tensor::from_data(data, (&device, dtype)))
}

fn in_place<T: Element + PrimInt + WrappingAdd + WrappingMul>(
    data: &mut TensorData,
    op: ScanOp,
    sequences: &Sequences,
) {
    let x = data.as_mut_slice::<T>().expect("the data has this type");
    match op {
        ScanOp::Sum => scan(x, sequences, T::zero(), |a, b| a.wrapping_add(&b)),
        ScanOp::Prod => scan(x, sequences, T::one(), |a, b| a.wrapping_mul(&b)),
        ScanOp::Max => scan(x, sequences, T::min_value(), Ord::max),
        ScanOp::Min => scan(x, sequences, T::max_value(), Ord::min),
        ScanOp::LogSumExp => unreachable!("refused at the call"),
    }
}

fn scan<T: Copy>(x: &mut [T], sequences: &Sequences, identity: T, join: impl Fn(T, T) -> T) {
    sequences.sweep_from(Way::WithTheScan, identity, |state, at| {
        let after = join(*state, x[at]);
        (x[at], *state) = (sequences.result(*state, after), after);
    });
}
