//! A stranger's first program. Its one argument says whether kernels should run.

use burn::optim::GradientsParams;
use burn::tensor::{Device, Tensor};
use burn_kindling::nn::ScaleBiasConfig;
use burn_kindling::optim::FusedAdamWConfig;
use burn_kindling::{cumsum, kernel_launches};

fn main() {
    let device = Device::default().autodiff();
    let x = Tensor::<2>::from_floats([[1.0, -2.0], [0.5, 1.0], [-1.0, 3.0]], &device);
    let target = cumsum(x.clone() * 2.0 + 1.0, 0);

    let mut layer = ScaleBiasConfig::new(2).init(&device);
    let mut optimizer = FusedAdamWConfig::new().init();
    let mut losses = Vec::new();
    for _ in 0..40 {
        let error = cumsum(layer.forward(x.clone()), 0) - target.clone();
        let loss = error.square().sum();
        let grads = GradientsParams::from_grads(loss.backward(), &layer);
        layer = optimizer.step(0.1, layer, grads);
        losses.push(loss.into_scalar::<f32>());
    }
    let (first, last, launches) = (losses[0], losses[39], kernel_launches());
    println!("{device:?}: the loss fell from {first} to {last}, in {launches} launches");
    assert!(last < first / 20.0);
    assert_eq!(Some((launches > 0).to_string()), std::env::args().nth(1));
}
