//! The examples of the layers and the optimizer.

use burn::module::Param;
use burn::nn::Initializer;
use burn::optim::{GradientsParams, Optimizer};
use burn::tensor::{Device, Int, Tensor};
use burn_kindling::nn::{
    EmbeddingBagConfig, ExpandWindowConfig, FoldConfig, HashEmbedConfig, MaxoutConfig,
    MinGruConfig, MishConfig, PairwiseMergeConfig, Pooling, ScaleBias, ScaleBiasConfig,
    SegmentPoolConfig, UnfoldConfig, WindowEncoderConfig,
};
use burn_kindling::optim::FusedAdamWConfig;
use burn_kindling::{Activation, BagMode, BinaryOp, Ids, PatchOptions, Segments};

use crate::Outcome;

#[test]
fn embedding_bag_config_init_example() {
    let device = burn::tensor::Device::flex();
    let layer = EmbeddingBagConfig::new(1000, 8)
        .with_mode(BagMode::Sum)
        .init(&device);
    assert_eq!(layer.weight.dims(), [1000, 8]);
}

#[test]
fn embedding_bag_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let layer = EmbeddingBagConfig::new(1000, 8).init(&device);
    let words = Ids::from_slice(&[17, 4, 999, 4, 52], layer.rows(), &device)?;
    let texts = Segments::from_lengths(&[3, 2], &device)?;
    assert_eq!(layer.forward(&words, &texts).dims(), [2, 8]);
    Ok(())
}

#[test]
fn embedding_bag_forward_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let config = EmbeddingBagConfig::new(10, 1).with_mode(BagMode::Sum);
    let layer = config.with_initializer(Initializer::Ones).init(&device);
    let ids = Ids::from_slice(&[7, 4, 4, 0], layer.rows(), &device)?;
    assert_eq!(
        layer.forward(&ids, 2).into_data().to_vec::<f32>()?,
        [2.0, 2.0]
    );
    Ok(())
}

#[test]
fn embedding_bag_forward_weighted_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let config = EmbeddingBagConfig::new(10, 1).with_mode(BagMode::Sum);
    let layer = config.with_initializer(Initializer::Ones).init(&device);
    let ids = Ids::from_slice(&[7, 4, 4, 0], layer.rows(), &device)?;
    let weights = Tensor::from_floats([1.0, 2.0, 3.0, 4.0], &device);
    let pooled = layer.forward_weighted(&ids, weights, 2);
    assert_eq!(pooled.into_data().to_vec::<f32>()?, [3.0, 7.0]);
    Ok(())
}

#[test]
fn embedding_bag_rows_example() {
    let device = burn::tensor::Device::flex();
    assert_eq!(EmbeddingBagConfig::new(1000, 8).init(&device).rows(), 1000);
}

#[test]
fn expand_window_config_init_example() {
    let layer = ExpandWindowConfig::new(2).init();
    assert_eq!(layer.to_string(), "ExpandWindow {window: 2}");
}

#[test]
fn expand_window_forward_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    let windows = ExpandWindowConfig::new(1).init().forward(x, &segments);
    let windows = windows.into_data().to_vec::<f32>()?;
    assert_eq!(windows, [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
    Ok(())
}

#[test]
fn hash_embed_config_init_example() {
    let device = burn::tensor::Device::flex();
    let layer = HashEmbedConfig::new(5000, 16).with_hashes(2).init(&device);
    assert_eq!(layer.weight.dims(), [5000, 16]);
}

#[test]
fn hash_embed_forward_example() {
    let device = burn::tensor::Device::flex();
    let layer = HashEmbedConfig::new(5000, 16).init(&device);
    let keys = Tensor::<2, Int>::from_ints([[7, 123_456_789], [-1, 0], [7, 7]], &device);
    assert_eq!(layer.forward(keys).dims(), [3, 32]);
}

#[test]
fn hash_embed_rows_of_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let layer = HashEmbedConfig::new(1000, 16)
        .with_hashes(2)
        .with_seed(5)
        .init(&device);
    let rows = layer.rows_of(Tensor::<2, Int>::from_ints([[0, 0]], &device));
    assert_eq!(rows.dims(), [1, 2, 2]);
    assert_eq!(rows.into_data().to_vec::<i32>()?, [62, 535, 896, 275]);
    Ok(())
}

#[test]
fn maxout_config_init_example() {
    let device = burn::tensor::Device::flex();
    let layer = MaxoutConfig::new(8, 4).with_pieces(2).init(&device);
    assert_eq!(layer.linear.weight.dims(), [8, 4 * 2]);
}

#[test]
fn maxout_forward_example() {
    let device = burn::tensor::Device::flex();
    let layer = MaxoutConfig::new(8, 4).init(&device);
    assert_eq!(
        layer.forward(Tensor::<3>::ones([2, 5, 8], &device)).dims(),
        [2, 5, 4]
    );
}

#[test]
fn min_gru_config_init_example() {
    let device = burn::tensor::Device::flex();
    let gru = MinGruConfig::new(8, 4).init(&device);
    assert_eq!(gru.update.weight.dims(), [8, 4]);
}

#[test]
fn min_gru_forward_example() {
    let device = burn::tensor::Device::flex();
    let gru = MinGruConfig::new(8, 4).init(&device);
    assert_eq!(
        gru.forward(Tensor::ones([2, 5, 8], &device), None).dims(),
        [2, 5, 4]
    );
}

#[test]
fn min_gru_forward_packed_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let gru = MinGruConfig::new(8, 4).init(&device);
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let states = gru.forward_packed(Tensor::ones([3, 8], &device), &segments, None);
    // Both segments start afresh, from the same input.
    let row = |row| states.clone().narrow(0, row, 1);
    assert!(row(0).all_close(row(2), None, Some(1e-6)));
    Ok(())
}

#[test]
fn min_gru_step_example() {
    let device = burn::tensor::Device::flex();
    let gru = MinGruConfig::new(8, 4).init(&device);
    let x = Tensor::<2>::ones([1, 8], &device);
    let second = gru.step(x.clone(), Some(gru.step(x, None)));
    let states = gru.forward(Tensor::ones([1, 2, 8], &device), None);
    assert!(second.all_close(states.narrow(1, 1, 1).squeeze_dim(1), None, Some(1e-6)));
}

#[test]
fn mish_config_new_example() {
    assert_eq!(MishConfig::new(8, 4).threshold, 20.0);
}

#[test]
fn mish_config_with_threshold_example() {
    assert_eq!(MishConfig::new(8, 4).with_threshold(5.0).threshold, 5.0);
}

#[test]
fn mish_config_init_example() {
    let device = burn::tensor::Device::flex();
    assert_eq!(
        MishConfig::new(8, 4).init(&device).linear.weight.dims(),
        [8, 4]
    );
}

#[test]
fn mish_forward_example() {
    let device = burn::tensor::Device::flex();
    let layer = MishConfig::new(8, 4).init(&device);
    assert_eq!(
        layer.forward(Tensor::<3>::ones([2, 5, 8], &device)).dims(),
        [2, 5, 4]
    );
}

#[test]
fn pairwise_merge_config_new_example() {
    let config = PairwiseMergeConfig::new(BinaryOp::Add);
    assert_eq!((config.then, config.scalar), (None, 0.0));
}

#[test]
fn pairwise_merge_config_with_then_example() {
    let config = PairwiseMergeConfig::new(BinaryOp::Add).with_then(Some(BinaryOp::Max));
    assert_eq!(config.then, Some(BinaryOp::Max));
}

#[test]
fn pairwise_merge_config_with_scalar_example() {
    assert_eq!(
        PairwiseMergeConfig::new(BinaryOp::Add)
            .with_scalar(0.5)
            .scalar,
        0.5
    );
}

#[test]
fn pairwise_merge_config_init_example() {
    let layer = PairwiseMergeConfig::new(BinaryOp::Add).init();
    assert_eq!(layer.to_string(), "PairwiseMerge {pairwise: Add}");
}

#[test]
fn pairwise_merge_forward_example() {
    let device = burn::tensor::Device::flex();
    let config = PairwiseMergeConfig::new(BinaryOp::Add).with_then(Some(BinaryOp::Mul));
    let average = config.with_scalar(0.5).init();
    let [x, y] = [1.0, 5.0].map(|value| Tensor::<1>::from_floats([value], &device));
    assert_eq!(average.forward(x, y).into_scalar::<f32>(), 3.0);
}

#[test]
fn unfold_config_init_example() {
    let device = burn::tensor::Device::flex();
    let layer = UnfoldConfig::new(PatchOptions::new([2, 2])).init();
    assert_eq!(
        layer.forward(Tensor::ones([1, 3, 4, 4], &device)).dims(),
        [1, 12, 9]
    );
}

#[test]
fn unfold_forward_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let layer = UnfoldConfig::new(PatchOptions::new([1, 2])).init();
    let columns = layer.forward(Tensor::from_floats([[[[1.0, 2.0, 3.0]]]], &device));
    assert_eq!(columns.into_data().to_vec::<f32>()?, [1.0, 2.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn fold_config_init_example() {
    let device = burn::tensor::Device::flex();
    let layer = FoldConfig::new([4, 4], PatchOptions::new([2, 2])).init();
    assert_eq!(
        layer.forward(Tensor::ones([1, 12, 9], &device)).dims(),
        [1, 3, 4, 4]
    );
}

#[test]
fn fold_forward_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let layer = FoldConfig::new([1, 3], PatchOptions::new([1, 2])).init();
    let overlaps = layer.forward(Tensor::ones([1, 2, 2], &device));
    assert_eq!(overlaps.into_data().to_vec::<f32>()?, [1.0, 2.0, 1.0]);
    Ok(())
}

#[test]
fn scale_bias_config_init_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let layer = ScaleBiasConfig::new(2).with_bias(false).init(&device);
    assert_eq!(layer.weight.val().into_data().to_vec::<f32>()?, [1.0, 1.0]);
    assert!(layer.bias.is_none());
    Ok(())
}

#[test]
fn scale_bias_from_batch_norm_example() {
    let device = burn::tensor::Device::flex();
    let norm = burn::nn::BatchNormConfig::new(3).init(&device);
    let x = Tensor::<4>::ones([1, 3, 2, 2], &device);
    let folded = ScaleBias::from_batch_norm(&norm).forward(x.clone());
    assert!(folded.all_close(norm.forward(x), Some(1e-6), None));
}

#[test]
fn scale_bias_forward_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let mut layer = ScaleBiasConfig::new(2).init(&device);
    layer.weight = Param::from_tensor(Tensor::from_floats([10.0, 100.0], &device));
    let scaled = layer.forward(Tensor::<2>::from_floats([[1.0, 2.0]], &device));
    assert_eq!(scaled.into_data().to_vec::<f32>()?, [10.0, 200.0]);
    Ok(())
}

#[test]
fn segment_pool_config_init_example() {
    let device = burn::tensor::Device::flex();
    let config = SegmentPoolConfig::new(vec![Pooling::Mean]);
    assert!(config.init(&device).attention.is_none());
    assert!(
        config
            .with_attention_width(Some(8))
            .init(&device)
            .attention
            .is_some()
    );
}

#[test]
fn segment_pool_example() {
    let device = Device::flex();
    let config = SegmentPoolConfig::new(vec![Pooling::Max]).with_attention_width(Some(8));
    let segments = Segments::from_lengths(&[2, 3], &device).unwrap();
    let pooled = config
        .init(&device)
        .forward(Tensor::ones([5, 8], &device), &segments);
    assert_eq!(pooled.dims(), [2, 16]);
}

#[test]
fn segment_pool_forward_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let layer = SegmentPoolConfig::new(vec![Pooling::Mean, Pooling::Max]).init(&device);
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    let pooled = layer.forward(x, &segments);
    assert_eq!(pooled.into_data().to_vec::<f32>()?, [1.5, 2.0, 3.0, 3.0]);
    Ok(())
}

#[test]
fn window_encoder_config_init_example() {
    let device = burn::tensor::Device::flex();
    let config = WindowEncoderConfig::new(8)
        .with_depth(2)
        .with_activation(Activation::Mish);
    assert_eq!(config.init(&device).blocks.len(), 2);
}

#[test]
fn window_encoder_forward_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let encoder = WindowEncoderConfig::new(8).init(&device);
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    assert_eq!(
        encoder
            .forward(Tensor::ones([3, 8], &device), &segments)
            .dims(),
        [3, 8]
    );
    Ok(())
}

#[test]
fn fused_adam_wconfig_init_example() {
    let device = burn::tensor::Device::flex().autodiff();
    let model = burn::nn::LinearConfig::new(2, 1).init(&device);
    let loss =
        |model: &burn::nn::Linear| model.forward(burn::tensor::Tensor::<2>::ones([1, 2], &device));
    let before = loss(&model).into_scalar::<f32>();
    let grads = GradientsParams::from_grads(loss(&model).backward(), &model);
    let model = FusedAdamWConfig::new().init().step(0.1, model, grads);
    assert!(loss(&model).into_scalar::<f32>() < before);
}

#[test]
fn fused_adam_wconfig_build_example() {
    let device = burn::tensor::Device::flex();
    let optimizer = FusedAdamWConfig::new().with_weight_decay(0.0).build();
    let (parameter, grad) = (Tensor::<1>::zeros([1], &device), Tensor::ones([1], &device));
    // The first step moves a parameter by the rate.
    let (parameter, _state) = optimizer.step(0.1, parameter, grad, None);
    assert!((parameter.into_scalar::<f32>() + 0.1).abs() < 1e-4);
}
