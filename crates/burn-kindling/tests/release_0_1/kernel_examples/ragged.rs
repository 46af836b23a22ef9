//! The examples of the ragged ops.

use kindling_kernels::{KernelError, Launcher, TensorHandle};

fn end_rows_example() {
    use kindling_kernels::ragged::{DeviceSegments, End, end_rows};
    /// With lengths `[2, 1]`, turns `[[1], [2], [3]]` into `[[2], [3]]`.
    fn last_rows(
        launcher: &Launcher,
        x: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        end_rows(launcher, x, segments, End::Last)
    }
}

fn end_rows_backward_example() {
    use kindling_kernels::ragged::{DeviceSegments, End, end_rows_backward};
    /// With lengths `[2, 1]`, turns `[[5], [6]]` into `[[0], [5], [6]]`.
    fn last_rows_gradient(
        launcher: &Launcher,
        grad: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        // The forward pass was `end_rows(launcher, x, segments, End::Last)`.
        end_rows_backward(launcher, grad, segments, End::Last)
    }
}

#[test]
fn padded_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::ragged::{SegmentTable, padded_shape};
    let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
    assert_eq!(padded_shape(&counts, 4, 8)?, [2, 4, 8]);
    assert!(padded_shape(&counts, 2, 8).is_err());
    Ok(())
}

#[test]
fn unpadded_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::ragged::{SegmentTable, unpadded_shape};
    let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
    assert_eq!(unpadded_shape(&[2, 4, 8], &counts)?, [5, 8]);
    Ok(())
}

fn pad_example() {
    use kindling_kernels::ragged::{DeviceSegments, pad};
    /// With lengths `[2, 1]`, turns `[[1], [2], [3]]` into `[[[1], [2]], [[3], [0]]]`.
    fn pad_to_two(
        launcher: &Launcher,
        x: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        pad(launcher, x, segments, 2, 0.0)
    }
}

fn unpad_example() {
    use kindling_kernels::ragged::{DeviceSegments, pad, unpad};
    /// Gives `x` back, if no segment has more than 16 rows.
    fn round_trip(
        launcher: &Launcher,
        x: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        let padded = pad(launcher, x, segments, 16, 0.0)?;
        unpad(launcher, &padded, segments)
    }
}

fn padding_mask_example() {
    use cubecl::prelude::*;
    use kindling_kernels::ragged::{DeviceSegments, padding_mask};
    /// With lengths `[2, 1]`, gives `[[0, 0, 1], [0, 1, 1]]`.
    fn mask(launcher: &Launcher, segments: &DeviceSegments) -> Result<TensorHandle, KernelError> {
        padding_mask(launcher, segments, 3, u32::elem_type_native())
    }
}

fn pool_backward_example() {
    use cubecl::prelude::*;
    use kindling_kernels::ragged::{DeviceSegments, Pooling, pool_backward, pool_with_indices};
    /// Sends each of `grad`, `[segments, width]`, to the row of `x` that was the maximum.
    fn max_gradient(
        launcher: &Launcher,
        x: &TensorHandle,
        grad: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        let index = i32::elem_type_native();
        let (_, indices) = pool_with_indices(launcher, x, segments, Pooling::Max, index)?;
        pool_backward(launcher, grad, Some(&indices), segments, Pooling::Max)
    }
}

fn pool_example() {
    use kindling_kernels::ragged::{DeviceSegments, Pooling, pool};
    /// With lengths `[2, 1]`, turns `[[1], [3], [5]]` into `[[2], [5]]`.
    fn means(
        launcher: &Launcher,
        x: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        pool(launcher, x, segments, Pooling::Mean)
    }
}

fn pool_with_indices_example() {
    use cubecl::prelude::*;
    use kindling_kernels::ragged::{DeviceSegments, Pooling, pool_with_indices};
    /// With lengths `[2, 1]`, turns `[[1], [3], [5]]` into `[[3], [5]]` and `[[1], [0]]`.
    fn maxima(
        launcher: &Launcher,
        x: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<(TensorHandle, TensorHandle), KernelError> {
        pool_with_indices(launcher, x, segments, Pooling::Max, i32::elem_type_native())
    }
}

fn broadcast_example() {
    use kindling_kernels::ragged::{DeviceSegments, Pooling, broadcast, pool};
    /// With lengths `[2, 1]`, turns `[[1], [3], [5]]` into `[[2], [2], [5]]`.
    fn mean_at_each_row(
        launcher: &Launcher,
        x: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        let means = pool(launcher, x, segments, Pooling::Mean)?;
        broadcast(launcher, &means, segments)
    }
}

#[test]
fn seq2col_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::ragged::{SegmentTable, seq2col_shape};
    let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
    assert_eq!(seq2col_shape(&[5, 8], &counts, 1)?, [5, 24]);
    Ok(())
}

fn seq2col_example() {
    use kindling_kernels::ragged::{DeviceSegments, seq2col};
    /// With lengths `[2, 1]`, turns `[[1], [2], [3]]` into `[[0, 1, 2], [1, 2, 0], [0, 3, 0]]`.
    fn with_neighbours(
        launcher: &Launcher,
        x: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        seq2col(launcher, x, segments, 1)
    }
}

fn seq2col_backward_example() {
    use kindling_kernels::ragged::{DeviceSegments, seq2col, seq2col_backward};
    /// `x` and its gradient are `[rows, width]`; the windows and `grad` are `[rows, 3 * width]`.
    fn both_passes(
        launcher: &Launcher,
        x: &TensorHandle,
        grad: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<[TensorHandle; 2], KernelError> {
        let windows = seq2col(launcher, x, segments, 1)?;
        Ok([windows, seq2col_backward(launcher, grad, segments, 1)?])
    }
}

fn softmax_example() {
    use kindling_kernels::ragged::{DeviceSegments, softmax};
    /// With lengths `[2, 1]`, turns `[[4], [4], [9]]` into `[[0.5], [0.5], [1]]`.
    fn attention_weights(
        launcher: &Launcher,
        scores: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<TensorHandle, KernelError> {
        softmax(launcher, scores, segments)
    }
}

fn softmax_backward_example() {
    use kindling_kernels::ragged::{DeviceSegments, softmax, softmax_backward};
    fn both_passes(
        launcher: &Launcher,
        x: &TensorHandle,
        grad: &TensorHandle,
        segments: &DeviceSegments,
    ) -> Result<[TensorHandle; 2], KernelError> {
        let weights = softmax(launcher, x, segments)?;
        // It takes the forward pass's input, not its result.
        Ok([weights, softmax_backward(launcher, x, grad, segments)?])
    }
}

#[test]
fn segment_counts_rows_example() {
    use kindling_kernels::ragged::SegmentTable;
    let counts = SegmentTable::new(&[3, 0, 2]).unwrap().counts();
    assert_eq!(counts.rows(), 5);
}

#[test]
fn segment_counts_segments_example() {
    use kindling_kernels::ragged::SegmentTable;
    let counts = SegmentTable::new(&[3, 0, 2]).unwrap().counts();
    assert_eq!(counts.segments(), 3);
}

#[test]
fn segment_counts_longest_example() {
    use kindling_kernels::ragged::SegmentTable;
    let counts = SegmentTable::new(&[1, 4, 2]).unwrap().counts();
    assert_eq!(counts.longest(), 4);
}

#[test]
fn segment_table_new_example() {
    use kindling_kernels::ragged::SegmentTable;
    assert!(SegmentTable::new(&[3, 0, 2]).is_some());
    assert!(SegmentTable::new(&[SegmentTable::LIMIT, 1]).is_none());
}

#[test]
fn segment_table_counts_example() {
    use kindling_kernels::ragged::SegmentTable;
    let counts = SegmentTable::new(&[3, 0, 2]).unwrap().counts();
    assert_eq!((counts.segments(), counts.rows()), (3, 5));
}

fn segment_table_upload_example() {
    use cubecl::prelude::*;
    use kindling_kernels::ragged::{DeviceSegments, SegmentTable};
    /// Two sentences, of three words and two. Upload once, and use the result in every op.
    fn sentences(client: &Client) -> DeviceSegments {
        SegmentTable::new(&[3, 2]).unwrap().upload(client)
    }
}
