//! Several steps of an optimizer, from its config.

use anyhow::{Result, bail};
use burn::module::Param;
use burn::optim::GradientsParams;
use burn_kindling::optim::FusedAdamWConfig;
use kindling_catalogue::AnyTensor;

use crate::wire::Request;

/// A matrix of weights after one step for each of a stack of gradients.
pub fn train(request: &Request, inputs: Vec<AnyTensor>) -> Result<AnyTensor> {
    let Ok([weight, gradients]) = <[_; 2]>::try_from(inputs) else {
        bail!("the inputs must be a weight and its gradients");
    };
    let config: Option<FusedAdamWConfig> = request.setting("config")?;
    let mut optimizer = config.unwrap_or_else(FusedAdamWConfig::new).init();
    let rate: f64 = request.setting("rate")?;
    let mut weight = Param::from_tensor(weight.float::<2>());
    for gradient in gradients.float::<3>().iter_dim(0) {
        let grads = (weight.val() * gradient.squeeze_dim(0)).backward();
        let grads = GradientsParams::from_grads(grads, &weight);
        weight = optimizer.step(rate, weight, grads);
    }
    Ok(weight.val().into())
}
