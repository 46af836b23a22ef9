//! The examples of the crate as a whole and its ops on dense tensors.

use burn::tensor::{Device, Tensor};
use burn_kindling::{
    Activation, BinaryOp, NormOptions, PatchOptions, Segments, activation_norm, col2im, im2col,
    pairwise, pairwise_scalar, segment_mean, seq2col, window_linear,
};

use crate::Outcome;

#[test]
fn is_accelerated_example() {
    assert!(!burn_kindling::is_accelerated(&burn::tensor::Device::flex()));
}

#[test]
fn kernel_launches_example() {
    let device = burn::tensor::Device::flex();
    let before = burn_kindling::kernel_launches();
    burn_kindling::mish(burn::tensor::Tensor::<1>::ones([4], &device)).into_data();
    let ran_a_kernel = burn_kindling::kernel_launches() > before;
    assert_eq!(ran_a_kernel, burn_kindling::is_accelerated(&device));
}

#[test]
fn scale_bias_example() {
    let device = Device::flex();
    let x = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &device);
    let scale = Tensor::<1>::from_floats([10.0, 100.0], &device);
    let bias = Tensor::<1>::from_floats([1.0, 2.0], &device);
    let by_row = burn_kindling::scale_bias(x, scale, bias, 0);
    assert_eq!(
        by_row.into_data().to_vec::<f32>().unwrap(),
        [11.0, 21.0, 302.0, 402.0]
    );
}

#[test]
fn scale_example() {
    let device = Device::flex();
    let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
    let by_column = burn_kindling::scale(x, Tensor::<1>::from_floats([10.0, 100.0], &device), -1);
    assert_eq!(
        by_column.into_data().to_vec::<f32>().unwrap(),
        [10.0, 200.0]
    );
}

#[test]
fn bias_example() {
    let device = Device::flex();
    let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
    let shifted = burn_kindling::bias(x, Tensor::<1>::from_floats([10.0, 100.0], &device), 1);
    assert_eq!(shifted.into_data().to_vec::<f32>().unwrap(), [11.0, 102.0]);
}

#[test]
fn affine_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([3.0], &device);
    assert_eq!(burn_kindling::affine(x, 2.0, 1.0).into_scalar::<f32>(), 7.0);
}

#[test]
fn pairwise_example() {
    let device = Device::flex();
    let x = Tensor::<1>::from_floats([1.0, -5.0], &device);
    let y = Tensor::<1>::from_floats([2.0], &device);
    assert_eq!(
        pairwise(x, y, BinaryOp::AbsMax)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [2.0, -5.0]
    );
}

#[test]
fn pairwise_scalar_example() {
    let device = Device::flex();
    let x = Tensor::<1>::from_floats([1.0, -5.0], &device);
    let y = Tensor::<1>::from_floats([2.0, 2.0], &device);
    let relu_of_sum = pairwise_scalar(x, y, BinaryOp::Add, BinaryOp::Max, 0.0);
    assert_eq!(relu_of_sum.into_data().to_vec::<f32>().unwrap(), [3.0, 0.0]);
}

#[test]
fn install_example() -> Result<(), burn_kindling::InstallError> {
    burn_kindling::install()?;
    let device = burn::tensor::Device::flex();
    let sums = Tensor::<1>::ones([1000], &device).cumsum(0);
    assert_eq!(sums.max().into_scalar::<f32>(), 1000.0);
    Ok(())
}

#[test]
fn crate_root_example() -> Outcome {
    let device = Device::flex();
    // Two sentences, of two words and one, with no padding.
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let words = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    let sentences = segment_mean(seq2col(words, &segments, 1), &segments);
    assert_eq!(
        sentences.into_data().to_vec::<f32>()?,
        [0.5, 1.5, 1.0, 0.0, 3.0, 0.0]
    );
    Ok(())
}

#[test]
fn tall_linear_example() {
    let device = burn::tensor::Device::flex();
    let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
    let weight = Tensor::from_floats([[10.0], [100.0]], &device);
    assert_eq!(
        burn_kindling::tall_linear(x, weight).into_scalar::<f32>(),
        210.0
    );
}

#[test]
fn window_linear_example() {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
    let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    let weight = Tensor::from_floats([[100.0], [10.0], [1.0]], &device);
    let mixed = window_linear(x, weight, &segments, 1);
    assert_eq!(
        mixed.into_data().to_vec::<f32>().unwrap(),
        [12.0, 120.0, 30.0]
    );
}

#[test]
fn maxout_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([1.0, 5.0, 7.0, 2.0], &device);
    assert_eq!(
        burn_kindling::maxout(x, 2)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [5.0, 7.0]
    );
}

#[test]
fn maxout_with_indices_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([1.0, 5.0, 7.0, 2.0], &device);
    let (_, winners) = burn_kindling::maxout_with_indices(x, 2);
    assert_eq!(
        winners.into_data().iter::<i64>().collect::<Vec<_>>(),
        [1, 0]
    );
}

#[test]
fn mish_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([0.0, 200.0], &device);
    assert_eq!(
        burn_kindling::mish(x).into_data().to_vec::<f32>().unwrap(),
        [0.0, 200.0]
    );
}

#[test]
fn mish_with_threshold_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([1.0], &device);
    assert_eq!(
        burn_kindling::mish_with_threshold(x, 1.0).into_scalar::<f32>(),
        1.0
    );
}

#[test]
fn activation_norm_example() {
    let device = burn::tensor::Device::flex();
    let x = Tensor::<2>::from_floats([[1.0, 5.0, 7.0, 2.0]], &device);
    let bias = Tensor::zeros([4], &device);
    let (gamma, beta) = (Tensor::ones([2], &device), Tensor::zeros([2], &device));
    let options = NormOptions::new(Activation::Maxout { pieces: 2 }).with_epsilon(0.0);
    let normalised = activation_norm(x, bias, gamma, beta, None, options);
    assert_eq!(normalised.into_data().to_vec::<f32>().unwrap(), [-1.0, 1.0]);
}

#[test]
fn norm_options_new_example() {
    let options = NormOptions::new(Activation::Mish);
    assert_eq!(options, options.with_epsilon(1e-5).with_dropout(0.0));
}

#[test]
fn norm_options_with_epsilon_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let options = NormOptions::new(Activation::Maxout { pieces: 1 }).with_epsilon(3.0);
    let x = Tensor::<2>::from_floats([[-1.0, 1.0]], &device);
    let (zeros, ones) = (Tensor::zeros([2], &device), Tensor::ones([2], &device));
    let normalised = activation_norm(x, zeros.clone(), ones, zeros, None, options);
    assert_eq!(normalised.into_data().to_vec::<f32>()?, [-0.5, 0.5]);
    Ok(())
}

#[test]
fn norm_options_with_dropout_example() {
    let device = burn::tensor::Device::flex();
    let options = NormOptions::new(Activation::Mish).with_dropout(0.5);
    let x = Tensor::<2>::zeros([1, 8], &device);
    let (zeros, ones) = (Tensor::zeros([8], &device), Tensor::ones([8], &device));
    // With a gamma of 0 and a beta of 1, each value is 1 before dropout.
    let dropped = activation_norm(x, zeros.clone(), zeros, ones, None, options);
    assert!(
        dropped
            .into_data()
            .iter::<f32>()
            .all(|value| value == 0.0 || value == 2.0)
    );
}

#[test]
fn im2col_example() {
    let device = Device::flex();
    let image = Tensor::<4>::from_floats([[[[1.0, 2.0, 3.0]]]], &device);
    let columns = im2col(image, PatchOptions::new([1, 2]));
    assert_eq!(
        columns.into_data().to_vec::<f32>().unwrap(),
        [1.0, 2.0, 2.0, 3.0]
    );
}

#[test]
fn col2im_example() {
    let device = Device::flex();
    let columns = Tensor::<3>::from_floats([[[1.0, 2.0], [2.0, 3.0]]], &device);
    let image = col2im(columns, [1, 3], PatchOptions::new([1, 2]));
    assert_eq!(image.into_data().to_vec::<f32>().unwrap(), [1.0, 4.0, 3.0]);
}

#[test]
fn patch_options_example() {
    let halving = PatchOptions::new([3, 3])
        .with_stride([2, 2])
        .with_same_padding();
    assert_eq!(halving.positions([7, 8]), [4, 4]);
}

#[test]
fn patch_options_new_example() {
    let options = PatchOptions::new([3, 3]);
    assert_eq!(options.positions([8, 8]), [6, 6]);
}

#[test]
fn patch_options_with_stride_example() {
    let options = PatchOptions::new([3, 3]).with_stride([2, 1]);
    assert_eq!(options.positions([8, 8]), [3, 6]);
}

#[test]
fn patch_options_with_dilation_example() {
    let options = PatchOptions::new([3, 3]).with_dilation([2, 1]);
    assert_eq!(options.positions([8, 8]), [4, 6]);
}

#[test]
fn patch_options_with_padding_example() {
    let options = PatchOptions::new([3, 3]).with_padding([1, 0]);
    assert_eq!(options.positions([8, 8]), [8, 6]);
}

#[test]
fn patch_options_with_uneven_padding_example() {
    let options = PatchOptions::new([3, 3]).with_uneven_padding([0, 1], [2, 1]);
    assert_eq!(options.positions([8, 8]), [7, 9]);
}

#[test]
fn patch_options_with_same_padding_example() {
    let options = PatchOptions::new([3, 3]).with_same_padding();
    assert_eq!(options.positions([5, 8]), [5, 8]);
}

#[test]
fn patch_options_with_pad_value_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let options = PatchOptions::new([1, 3])
        .with_padding([0, 1])
        .with_pad_value(9.0);
    let columns = im2col(Tensor::ones([1, 1, 1, 1], &device), options);
    assert_eq!(columns.into_data().to_vec::<f32>()?, [9.0, 1.0, 9.0]);
    Ok(())
}

#[test]
fn patch_options_positions_example() {
    assert_eq!(PatchOptions::new([2, 3]).positions([4, 4]), [3, 2]);
}
