//! The examples of the ragged ops.

use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
use burn::tensor::{Device, Int, Tensor};
use burn_kindling::{
    PadOptions, Segments, pad, padding_mask, segment_broadcast, segment_first, segment_last,
    segment_max, segment_max_with_indices, segment_mean, segment_min, segment_min_with_indices,
    segment_softmax, segment_sum, seq2col, unpad,
};

use crate::Outcome;

#[test]
fn segment_first_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
    assert_eq!(
        segment_first(x, &segments)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [2.0, 0.0, 9.0]
    );
}

#[test]
fn segment_last_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
    assert_eq!(
        segment_last(x, &segments)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [4.0, 0.0, 9.0]
    );
}

#[test]
fn pad_options_new_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new());
    assert_eq!(batch.into_data().to_vec::<f32>()?, [1.0, 1.0, 1.0, 0.0]);
    Ok(())
}

#[test]
fn pad_options_with_length_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let batch = pad(
        Tensor::ones([3, 1], &device),
        &segments,
        PadOptions::new().with_length(8),
    );
    assert_eq!(batch.dims(), [2, 8, 1]);
    Ok(())
}

#[test]
fn pad_options_with_value_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let batch = pad(
        Tensor::ones([3, 1], &device),
        &segments,
        PadOptions::new().with_value(9.0),
    );
    assert_eq!(batch.into_data().to_vec::<f32>()?, [1.0, 1.0, 1.0, 9.0]);
    Ok(())
}

#[test]
fn pad_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
    let batch = pad(
        x,
        &segments,
        PadOptions::new().with_length(3).with_value(-1.0),
    );
    assert_eq!(batch.dims(), [2, 3, 1]);
    assert_eq!(
        batch.into_data().to_vec::<f32>().unwrap(),
        [2.0, 4.0, -1.0, 9.0, -1.0, -1.0]
    );
}

#[test]
fn unpad_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
    let batch = Tensor::<3>::from_floats([[[2.0], [4.0]], [[9.0], [0.0]]], &device);
    assert_eq!(
        unpad(batch, &segments).into_data().to_vec::<f32>().unwrap(),
        [2.0, 4.0, 9.0]
    );
}

#[test]
fn padding_mask_example() {
    let device = Device::flex();
    let attention = MultiHeadAttentionConfig::new(8, 2).init(&device);
    let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
    let mask = padding_mask(&segments, segments.longest());
    assert_eq!(
        mask.to_data().iter::<bool>().collect::<Vec<_>>(),
        [false, false, false, true]
    );

    let batch = pad(Tensor::ones([3, 8], &device), &segments, PadOptions::new());
    let attended = attention
        .forward(MhaInput::self_attn(batch).mask_pad(mask))
        .context;
    assert_eq!(unpad(attended, &segments).dims(), [3, 8]);
}

#[test]
fn seq2col_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    let windows = seq2col(x, &segments, 1)
        .into_data()
        .to_vec::<f32>()
        .unwrap();
    assert_eq!(windows, [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
}

#[test]
fn segment_sum_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
    assert_eq!(
        segment_sum(x, &segments)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [6.0, 0.0, 9.0]
    );
}

#[test]
fn segment_mean_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
    assert_eq!(
        segment_mean(x, &segments)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [3.0, 0.0, 9.0]
    );
}

#[test]
fn segment_max_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[-3.0], [-1.0], [9.0]], &device);
    assert_eq!(
        segment_max(x, &segments)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [-1.0, 0.0, 9.0]
    );
}

#[test]
fn segment_max_with_indices_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[-3.0], [-1.0], [9.0]], &device);
    let (_, rows) = segment_max_with_indices(x, &segments);
    assert_eq!(
        rows.into_data().iter::<i64>().collect::<Vec<_>>(),
        [1, -1, 0]
    );
}

#[test]
fn segment_min_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[3.0], [1.0], [9.0]], &device);
    assert_eq!(
        segment_min(x, &segments)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [1.0, 0.0, 9.0]
    );
}

#[test]
fn segment_min_with_indices_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[3.0], [1.0], [9.0]], &device);
    let (_, rows) = segment_min_with_indices(x, &segments);
    assert_eq!(
        rows.into_data().iter::<i64>().collect::<Vec<_>>(),
        [1, -1, 0]
    );
}

#[test]
fn segment_broadcast_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
    let rows = segment_broadcast(x, &segments);
    assert_eq!(rows.into_data().to_vec::<f32>().unwrap(), [2.0, 2.0, 9.0]);
}

#[test]
fn segments_example() {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
    assert_eq!((segments.len(), segments.rows()), (3, 3));
    assert_eq!(
        segments,
        Segments::from_offsets(&[0, 2, 2, 3], &device).unwrap()
    );
    assert_eq!(
        segments,
        Segments::from_sorted_ids(&[0, 0, 2], 3, &device).unwrap()
    );
}

#[test]
fn segments_from_lengths_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 0, 1], &device)?;
    assert_eq!((segments.len(), segments.rows()), (3, 3));
    Ok(())
}

#[test]
fn segments_from_offsets_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(
        Segments::from_offsets(&[0, 2, 2, 3], &device)?.lengths(),
        [2, 0, 1]
    );
    Ok(())
}

#[test]
fn segments_from_sorted_ids_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(
        Segments::from_sorted_ids(&[0, 0, 2], 4, &device)?.lengths(),
        [2, 0, 1, 0]
    );
    Ok(())
}

#[test]
fn segments_from_lengths_tensor_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let lengths = Tensor::<1, Int>::from_ints([2, 0, 1], &device);
    assert_eq!(Segments::from_lengths_tensor(lengths)?.lengths(), [2, 0, 1]);
    Ok(())
}

#[test]
fn segments_single_example() {
    let device = burn::tensor::Device::flex();
    assert_eq!(Segments::single(5, &device).lengths(), [5]);
}

#[test]
fn segments_to_device_example() {
    let device = burn::tensor::Device::flex();
    let other = burn::tensor::Device::flex();
    let moved = Segments::single(5, &device).to_device(&other);
    assert_eq!(moved, Segments::single(5, &other));
}

#[test]
fn segments_device_example() {
    let device = burn::tensor::Device::flex();
    assert_eq!(Segments::single(5, &device).device(), device);
}

#[test]
fn segments_len_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.len(), 3);
    Ok(())
}

#[test]
fn segments_is_empty_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert!(Segments::from_lengths(&[], &device)?.is_empty());
    assert!(!Segments::from_lengths(&[0], &device)?.is_empty());
    Ok(())
}

#[test]
fn segments_rows_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.rows(), 5);
    Ok(())
}

#[test]
fn segments_longest_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.longest(), 4);
    Ok(())
}

#[test]
fn segments_lengths_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(
        Segments::from_offsets(&[0, 4, 5], &device)?.lengths(),
        [4, 1]
    );
    Ok(())
}

#[test]
fn segment_softmax_example() {
    let device = Device::flex();
    let segments = Segments::from_lengths(&[2, 2], &device).unwrap();
    let scores = Tensor::<2>::from_floats([[900.0], [900.0], [f32::NEG_INFINITY], [3.0]], &device);
    let weights = segment_softmax(scores, &segments);
    assert_eq!(
        weights.into_data().to_vec::<f32>().unwrap(),
        [0.5, 0.5, 0.0, 1.0]
    );
}
